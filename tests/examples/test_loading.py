"""An example model scores the weights that it was given, whole, or refuses."""

import io
import os
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import torch
from pytest_cvgl_examples.parts.checkpoints import read_checkpoint

from pytest_cvgl import ModelError
from support.small_models import SMALL, adapter, small


@pytest.mark.parametrize("name", SMALL)
def test_without_weights_it_says_where_to_get_them(name):
    with pytest.raises(
        ModelError, match=r"needs its weights.*(github\.com|gitlab\.com|cvgl-train)"
    ):
        adapter(name)(dataset="vigor-same")


def test_a_run_without_weights_fails_with_that_message(pytester, tiny_root):
    result = pytester.runpytest("--cvgl-model=sample4geo", f"--cvgl-data=cvusa={tiny_root}")
    result.assert_outcomes(failed=1, skipped=80)
    result.stdout.fnmatch_lines(["Sample4Geo needs its weights*github.com/Skyy93/Sample4Geo."])


class RunsCode:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def changed(checkpoint, change):
    state = dict(checkpoint["state_dict"])
    change(state, next(iter(state)))
    return checkpoint | {"state_dict": state}


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda good: changed(good, dict.pop), "1 missing, such as ground"),
        (lambda good: changed(good, lambda s, key: s.update(extra=s[key])), "1 unexpected"),
        (lambda good: changed(good, lambda s, key: s.update({key: s[key][1:]})), "1 misshapen"),
        (lambda good: good | {"model": "Dsm"}, "It is one of Dsm"),
        (lambda good: good | {"cvgl_format": 99}, "Upgrade"),
        (lambda good: good["state_dict"], "cvgl-train did not write it"),
        (lambda good: good | {"note": RunsCode()}, "could run code"),
        (lambda good: [good], "holds a list"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(pytester, damage, message):
    torch.save(damage(small("safa").checkpoint()), "weights.pth")
    with pytest.raises(ModelError, match=message):
        adapter("safa")("weights.pth")
    assert not (pytester.path / "ran").exists()


@pytest.mark.parametrize(
    "content", [b"", b"<html>Quota exceeded</html>", b"PK\3\4 cut short", None]
)
def test_a_failed_download_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "best.pth").write_bytes(content)
    with pytest.raises(ModelError, match=r"best\.pth.*([Dd]ownload)"):
        adapter("l2ltr")(tmp_path / "best.pth", "cvusa")


def test_another_models_layout_and_an_unknown_dataset_are_refused(tmp_path):
    torch.save({"state_dict": {}}, tmp_path / "best.pth")
    with pytest.raises(ModelError, match="It lacks 'model_grd'"):
        adapter("l2ltr")(tmp_path / "best.pth", "cvusa")
    with pytest.raises(ModelError, match="dataset=vigor or robotcar"):
        adapter("cvlocationtrans")(tmp_path / "best.pth", "csv")


def test_a_scalar_saved_under_numpy_1_loads(tmp_path):
    torch.save({"best_acc1": np.float64(94.5)}, today := io.BytesIO())
    with zipfile.ZipFile(today) as source, zipfile.ZipFile(tmp_path / "old.pth", "w") as target:
        assert b"numpy._core" in today.getvalue()
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b"numpy._core", b"numpy.core"))
    assert read_checkpoint(tmp_path / "old.pth") == {"best_acc1": 94.5}


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "timm", None)
    with pytest.raises(ModelError, match=r"needs timm.*extra `models`"):
        small("sample4geo")


def test_weights_of_format_1_still_give_the_same_descriptors():
    """The first release trained them on the demo, and gave these values. Never regenerate them."""
    model = adapter("safa")(Path(__file__).with_name("safa-format-1.pth")).eval()
    batch = (torch.arange(8 * 16 * 3) % 251).reshape(1, 8, 16, 3).to(torch.uint8)
    ground, aerial = model.encode_ground(batch)[0, :3], model.encode_aerial(batch)[0, :3]
    assert ground.tolist() == pytest.approx([0.75541, 0.55710, 0.61934], abs=1e-4)
    assert aerial.tolist() == pytest.approx([0.41703, 0.49725, 0.12359], abs=1e-4)
