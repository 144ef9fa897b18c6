"""Checkpoints in the authors' layouts load through each adapter and give the authors' outputs."""

import json

import numpy as np
import pytest
import torch
from pytest_cvgl_examples.cvlocationtrans import CvLocationTrans
from pytest_cvgl_examples.geodtr import GeoDtr
from pytest_cvgl_examples.l2ltr import L2ltr
from pytest_cvgl_examples.sample4geo import Sample4Geo
from pytest_cvgl_examples.transgeo import TransGeo
from torch.utils.data import default_collate

from pytest_cvgl import ModelError
from support.pictures import scene
from support.reference_outputs import Reference

PRECISIONS = torch.float32, torch.float64


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


@pytest.fixture(autouse=True)
def without_initial_weights(monkeypatch):
    """Drawing them takes a sixth of these tests' time, and a checkpoint must replace them all."""
    for name in ("uniform_", "normal_", "erfinv_"):
        monkeypatch.setattr(torch.Tensor, name, lambda tensor, *_, **__: tensor.zero_())


@pytest.fixture
def saved(tmp_path):
    """They are hundreds of megabytes each, so they go when the test ends."""

    def save(checkpoint, name="weights.pth"):
        torch.save(checkpoint, tmp_path / name)
        return tmp_path / name

    yield save
    for path in tmp_path.rglob("*.pth"):
        path.unlink()


def check_descriptors(reference, case, model, ground, aerial):
    assert sum(p.numel() for p in model.parameters()) == reference.spec["parameter_count"]
    for dtype in PRECISIONS:
        model.eval().to(dtype)
        inputs = reference.inputs(case, dtype)
        reference.check(
            case,
            dtype,
            ground_descriptor=ground(inputs["ground"]),
            aerial_descriptor=aerial(inputs["aerial"]),
        )


def prepared_sizes(model):
    image = scene(80, 160)
    return model.prepare_ground(image).shape[:2], model.prepare_aerial(image).shape[:2]


@pytest.mark.parametrize(("case", "dataset"), [("vigor", "vigor-cross"), ("oxford", "robotcar")])
def test_cvlocationtrans(reference_dir, saved, case, dataset):
    reference = Reference(reference_dir, "cvlocationtrans")
    model = CvLocationTrans(saved({"state_dict": reference.state(), "optimizer": {}}), dataset)
    for dtype in PRECISIONS:
        model.eval().to(dtype)
        inputs = reference.inputs(case, dtype)
        logits, offsets = model.heads(
            model.ground(inputs["ground"]), model.aerial(inputs["aerial"])
        )
        reference.check(case, dtype, cell_logits=logits, cell_offsets=offsets)
    assert prepared_sizes(model) == (inputs["ground"].shape[2:], inputs["aerial"].shape[2:])


def test_sample4geo(reference_dir, saved):
    reference = Reference(reference_dir, "sample4geo")
    model = Sample4Geo(saved(reference.state()), "cvusa")
    check_descriptors(reference, "cvusa", model, model.model, model.model)
    assert prepared_sizes(model) == ((140, 768), (384, 384))


def test_l2ltr(reference_dir, saved):
    reference = Reference(reference_dir, "l2ltr")
    model = L2ltr(
        saved({part: reference.state(part) for part in ("model_grd", "model_sat")}), "cvusa"
    )
    check_descriptors(reference, "polar", model, model.ground, model.aerial)
    assert prepared_sizes(model) == ((128, 512), (128, 512))


def test_geodtr_takes_its_heads_from_the_training_folder(reference_dir, saved, tmp_path):
    reference = Reference(reference_dir, "geodtr")
    (tmp_path / "epoch_9").mkdir()
    path = saved({"model_state_dict": reference.state(), "epoch": 9}, "epoch_9/epoch_9.pth")
    with pytest.raises(ModelError, match="heads=N"):
        GeoDtr(path, "cvusa")
    (tmp_path / "run_parameter.json").write_text(json.dumps({"TR_heads": 4}))
    model = GeoDtr(path, "cvusa")
    check_descriptors(reference, "polar", model, model.ground, model.aerial)
    assert prepared_sizes(model) == ((122, 671), (122, 671))


def in_layout(reference, name):
    shapes, prefix = reference.spec["other_layouts"][name], "module."
    return reference.state() | {prefix + key: torch.zeros(shape) for key, shape in shapes.items()}


def test_the_other_layouts_set_the_sizes(reference_dir, saved):
    geodtr, first, second = (
        Reference(reference_dir, name) for name in ("geodtr", "transgeo_stage1", "transgeo")
    )
    plain = GeoDtr(saved({"model_state_dict": in_layout(geodtr, "no_polar")}), "cvusa", heads=4)
    assert prepared_sizes(plain) == ((122, 671), (256, 256))
    stage1 = saved({"state_dict": in_layout(first, "vigor_stage1")}, "first.pth")
    model = TransGeo(saved({"state_dict": in_layout(second, "vigor_stage2")}), "vigor-same", stage1)
    assert (model.ground_size, model.coarse, model.fine) == ((320, 640), (320, 320), (400, 400))
    with pytest.raises(ModelError, match="65 and 402 positions fit no dataset"):
        TransGeo(saved({"state_dict": in_layout(second, "cvusa_stage2_fov90")}), "cvusa")


def test_transgeo_in_both_stages(reference_dir, saved):
    first, second = (Reference(reference_dir, name) for name in ("transgeo_stage1", "transgeo"))
    stage1 = saved({"state_dict": first.state(), "best_acc1": np.float64(94.1)}, "first.pth")
    stage2 = saved({"state_dict": second.state(), "best_acc1": np.float64(94.1)})
    with pytest.raises(ModelError, match=r"stage1=PATH, or approximate=true"):
        TransGeo(stage2, "cvusa")
    with pytest.raises(ModelError, match="must be stage 2"), pytest.warns(match="approximate"):
        TransGeo(stage1, "cvusa", stage1=stage2)
    with pytest.warns(match="approximate"):
        approximate = TransGeo(stage2, "cvusa", approximate=True).eval()
    tile = default_collate([approximate.prepare_aerial(scene(400, 400))])
    assert approximate.encode_aerial(tile).shape == (1, 1000)
    coarse, fine = TransGeo(stage1, "cvusa").eval(), TransGeo(stage2, "cvusa", stage1).eval()
    for dtype in PRECISIONS:
        inputs = first.inputs("cvusa_stage1", dtype)
        first.check(
            "cvusa_stage1",
            dtype,
            ground_descriptor=coarse.to(dtype).ground(inputs["ground"]),
            aerial_descriptor=coarse.aerial(inputs["aerial"]),
            attention_map=fine.to(dtype).guide.attention(inputs["aerial"]),
        )
        inputs = second.inputs("cvusa_stage2", dtype)
        second.check(
            "cvusa_stage2",
            dtype,
            ground_descriptor=fine.ground(inputs["ground"]),
            aerial_descriptor=fine.aerial(inputs["aerial"], inputs["attention"]),
        )
