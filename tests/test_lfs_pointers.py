"""A clone made without Git LFS holds small text files in place of the large ones."""

import numpy as np
import onnx
import pytest
from pytest_cvgl_examples.onnx import Onnx
from pytest_cvgl_examples.safa import Safa

from pytest_cvgl import CvglError, open_dataset
from pytest_cvgl.enhance import AdaIn
from support.manifests import read

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 12345\n"


@pytest.mark.parametrize(
    "use",
    [
        lambda path: Safa(weights=path),
        lambda path: Onnx(path, path, "none"),
        lambda path: AdaIn(path, path),
        lambda path: open_dataset("csv", path),
        read,
    ],
    ids=["checkpoint", "onnx", "adain", "index", "image"],
)
def test_a_pointer_is_named(tmp_path, use):
    (tmp_path / "large").write_text(POINTER)
    with pytest.raises(CvglError, match=r"large is a Git LFS pointer.*git lfs pull"):
        use(tmp_path / "large")


def test_a_pointer_in_place_of_external_onnx_weights_is_named(tmp_path):
    weights = onnx.numpy_helper.from_array(np.ones(500, np.float32), "weights")
    graph = onnx.helper.make_model(onnx.helper.make_graph([], "net", [], [], [weights]))
    onnx.save(graph, path := tmp_path / "net.onnx", save_as_external_data=True, location="net.bin")
    (tmp_path / "net.bin").write_text(POINTER)
    with pytest.raises(CvglError, match=r"net\.bin is a Git LFS pointer"):
        Onnx(path, path, "none")


@pytest.mark.parametrize("parameter", ["weights", "weights: Path", "weights: list[str]"])
def test_a_pointer_given_to_a_users_adapter_is_named(pytester, tiny_root, parameter):
    pytester.makefile(".pth", best=POINTER)
    pytester.makepyfile(
        mine=f"""
        from pathlib import Path
        from support.adapters import Pixels

        class Mine(Pixels):
            def __init__(self, {parameter}):
                super().__init__()
        """
    )
    options = "--cvgl-model=mine.py:Mine", f"--cvgl-data=cvusa={tiny_root}", "--cvgl-subsets=clean"
    result = pytester.runpytest(*options, "--cvgl-model-arg=weights=best.pth")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*best.pth is a Git LFS pointer*"])
