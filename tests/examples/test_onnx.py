from pathlib import Path

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnxruntime.quantization import quantize_dynamic
from pytest_cvgl_examples.onnx import Onnx

from pytest_cvgl import ModelError, OptionError, evaluate, load_results
from support.adapters import Pixels
from support.outcomes import placements
from support.pictures import scene
from support.small_models import small

# The exporter warns that it is deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


def export(network, example, path, open_axes=()):
    axes = {"images": {axis: f"axis{axis}" for axis in open_axes}}
    names = {"input_names": ["images"], "dynamic_axes": axes}
    # The newer exporter works only with an onnxscript of the same age as torch.
    torch.onnx.export(network.eval(), (example,), path, dynamo=False, **names)
    return path


@pytest.fixture(scope="module")
def model_and_file(tmp_path_factory):
    torch.manual_seed(0)
    model, path = small("sample4geo", aerial_size=(32, 64)), tmp_path_factory.mktemp("onnx")
    return model, export(model.model, torch.zeros(2, 3, 32, 64), path / "net.onnx", [0])


def test_its_scores_equal_those_of_the_torch_model(model_and_file, pytester, tiny, tiny_root):
    model, path = model_and_file
    arguments = f"ground={path}", f"aerial={path}", "scaling=imagenet", "resize=linear"
    options = "--cvgl-model=onnx", f"--cvgl-data=cvusa={tiny_root}", "--cvgl-subsets=fog,zoom_blur"
    result = pytester.runpytest(
        *options, "--cvgl-report=out", *(f"--cvgl-model-arg={text}" for text in arguments)
    )
    result.assert_outcomes(passed=11)
    theirs, ours = evaluate(model, tiny, "fog,zoom_blur"), load_results("out")
    assert theirs.value("recall@1", "fog") < theirs.value("recall@1", "clean")
    np.testing.assert_equal(placements(ours), placements(theirs))


@pytest.fixture(scope="module")
def tensorflow_style(tmp_path_factory):
    """Channels last, a fixed batch of 2, and any size. It returns its input."""
    path = tmp_path_factory.mktemp("onnx") / "identity.onnx"
    return export(torch.nn.Flatten(), torch.zeros(2, 8, 16, 3), path, [1, 2])


@pytest.mark.parametrize("scaling", ["caffe", (123.6, 116.779, 103.939, 1, 1, 1)])
def test_crop_size_scaling_and_channel_order_reach_the_network(tensorflow_style, scaling):
    sizes = {"ground_size": (8, 24), "aerial_size": (8, 8)}
    model = Onnx(tensorflow_style, tensorflow_style, scaling, "bgr", crop=(0.25, 0.75), **sizes)
    images = [scene(64, 96, seed) for seed in range(3)]
    rows = model.encode_ground(torch.tensor(np.array([model.prepare_ground(i) for i in images])))
    for row, image in zip(rows, images, strict=True):
        bgr = cv2.resize(image[16:48, :, ::-1], (24, 8), interpolation=cv2.INTER_AREA)
        np.testing.assert_allclose(row, (bgr - (103.939, 116.779, 123.6)).ravel(), atol=1e-4)


def test_a_quantized_model_is_scored(tmp_path, tiny):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 96))
    exported = export(network, torch.zeros(2, 3, 8, 8), tmp_path / "float.onnx", [0])
    quantize_dynamic(exported, path := tmp_path / "int8.onnx")
    assert path.stat().st_size < exported.stat().st_size / 2
    assert evaluate(Onnx(path, path, "signed"), tiny, "clean")["clean"]["recall@1"] > 0.9


class Squeezes(torch.nn.Module):
    def forward(self, batch):
        return batch.flatten(1).squeeze()


class Transposes(torch.nn.Module):
    def forward(self, batch):
        return batch.flatten(1).T


def test_an_output_without_the_batch_first_is_taken_only_for_a_batch_of_one(tmp_path):
    batch = torch.arange(3 * 12, dtype=torch.uint8).reshape(3, 2, 2, 3)
    path = export(Squeezes(), torch.zeros(1, 2, 2, 3), tmp_path / "one.onnx")
    np.testing.assert_equal(Onnx(path, path, "none").encode_ground(batch), batch.flatten(1).numpy())
    path = export(Transposes(), torch.zeros(2, 2, 2, 3), tmp_path / "two.onnx")
    with pytest.raises(ModelError, match=r"shape \(12, 2\) for a batch of 2"):
        Onnx(path, path, "none").encode_ground(batch)


def test_the_weights_hash_covers_external_data(model_and_file, tmp_path, tiny):
    path, graph = tmp_path / "net.onnx", onnx.load(model_and_file[1])
    graph.metadata_props.add(key="location", value="Seattle")
    onnx.save(graph, path, save_as_external_data=True, location="weights.bin")

    def hashed():
        return evaluate(Onnx(path, path, "imagenet"), tiny, "clean").provenance["weights"]

    before = hashed()
    assert hashed() == before
    (tmp_path / "weights.bin").write_bytes(bytes(4) + (tmp_path / "weights.bin").read_bytes()[4:])
    assert hashed() != before


def test_mistakes_are_named(tensorflow_style, tmp_path):
    fixed = export(torch.nn.Flatten(), torch.zeros(2, 3, 8, 16), tmp_path / "fixed.onnx", [0])
    with pytest.raises(ModelError, match=r"takes images of 8,16\. Change aerial_size"):
        Onnx(fixed, fixed, "none", ground_size=(8, 16), aerial_size=(16, 8))
    open_ended = export(torch.nn.Flatten(), torch.zeros(2, 3, 8, 8), tmp_path / "open.onnx", [1])
    with pytest.raises(ModelError, match="channels' axis fixed at 3"):
        Onnx(open_ended, open_ended, "none")
    with pytest.raises(OptionError, match="Multiply it by 255"):
        Onnx(tensorflow_style, tensorflow_style, (0.485, 0.456, 0.406, 0.229, 0.224, 0.225))
    with pytest.raises(ModelError, match="ground_size=HEIGHT,WIDTH"):
        Onnx(tensorflow_style, tensorflow_style, "none")
    with pytest.raises(ModelError, match=r"absent\.onnx is not an ONNX file"):
        Onnx("absent.onnx", tensorflow_style, "none")


def test_evaluate_tells_apart_the_files_behind_a_users_own_session(tmp_path, tiny):
    class Mine(Pixels):
        def __init__(self, source):
            super().__init__()
            self.parts = {"session": onnxruntime.InferenceSession(source)}

        def encode(self, view, batch):
            return self.parts["session"].run(None, {"images": batch.flatten(1).numpy()})[0]

    def hashed(seed, read):
        torch.manual_seed(seed)
        path = export(torch.nn.Linear(192, 96), torch.zeros(2, 192), tmp_path / "net.onnx", [0])
        return evaluate(Mine(read(path)), tiny, "clean", device="cpu").provenance["weights"]

    for read in (str, Path.read_bytes):
        assert hashed(0, read) == hashed(0, read) != hashed(1, read)
