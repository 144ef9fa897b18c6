import re
from hashlib import sha256
from pathlib import Path

import numpy as np
import pytest
import torch
from pytest_cvgl_examples.birdseye import Birdseye
from pytest_cvgl_examples.training import loop
from pytest_cvgl_examples.training.asam import take_gradient_uphill
from pytest_cvgl_examples.training.command import main
from pytest_cvgl_examples.training.pairs import turned_panorama, turned_tile

from pytest_cvgl import Meta, PairMeta, evaluate, open_dataset
from support.small_models import SMALL, adapter

DATA = "--data=demo-vigor", "--data-arg=size=8", "--data-arg=shrink=8"


def train(name, *options, output="weights.pth"):
    settings = [f"--set={key}={value}" for key, value in SMALL[name].items()]
    recipe = "--from-scratch", "--batch-size=4", "--epochs=2", "--device=cpu"
    return main([name, *DATA, *settings, *recipe, "-o", output, *options])


def weights(path):
    return torch.load(path, map_location="cpu")["state_dict"]


@pytest.fixture(autouse=True)
def in_a_folder_of_its_own(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def seen():
    return open_dataset("demo-vigor", split="train", size=8, shrink=8)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("name", SMALL)
def test_the_loss_falls_and_the_weights_load(name, device, capsys, seen):
    rate = 3e-4 if name in ("l2ltr", "transgeo") else 1e-3
    recipe = "--epochs=12", "--batch-size=8", f"--learning-rate={rate}", "--asam=0"
    assert train(name, *recipe, f"--device={device}") == 0
    first, *_, last = map(float, re.findall(r"loss (\S+)", capsys.readouterr().out))
    assert last < 0.9 * first
    model = adapter(name)("weights.pth", "csv")
    torch.testing.assert_close(model.state_dict(), weights("weights.pth"))
    assert evaluate(model, seen, "clean", loaders=0).count(("clean", 0)) == 8


@pytest.mark.gpu
def test_the_documented_recipe_takes_a_step_within_24_gigabytes():
    """This is Sample4Geo at full size, with VIGOR's larger images and a batch of 128."""
    torch.cuda.reset_peak_memory_stats()
    data = "--data=demo-vigor", "--data-arg=size=128", "--data-arg=shrink=8"
    assert main(["sample4geo", *data, "--from-scratch", "--epochs=1", "-o", "weights.pth"]) == 0
    assert 0 < torch.cuda.max_memory_allocated() < 0.9 * 24e9


def test_transgeos_second_stage_starts_from_the_first_and_keeps_its_attention(seen):
    train("transgeo", output="first.pth")
    assert train("transgeo", "--stage1=first.pth", "--learning-rate=1e-6", "--chunk-size=2") == 0
    first, second = adapter("transgeo")("first.pth"), adapter("transgeo")("weights.pth")
    assert (first.aerial.grid, second.aerial.grid) == ((4, 4), (5, 5))
    torch.testing.assert_close(second.guide.state_dict(), first.aerial.state_dict(), atol=0, rtol=0)
    torch.testing.assert_close(
        second.ground.state_dict(), first.ground.state_dict(), atol=1e-4, rtol=0
    )
    assert evaluate(second, seen, "clean").count(("clean", 0)) == 8


def test_an_interrupted_run_resumes_to_the_same_weights(monkeypatch, capsys):
    options = "cvlocationtrans", "--strategy=half", "--turns", "--cosine"
    train(*options, output="straight.pth")
    learn = loop.Training._learn_from

    def interrupted(self, pairs):
        if self.step == 3:
            raise KeyboardInterrupt
        return learn(self, pairs)

    with monkeypatch.context() as patch:
        patch.setattr(loop, "SECONDS_BETWEEN_SAVES", 0)
        patch.setattr(loop.Training, "_learn_from", interrupted)
        assert train(*options) == 130
    assert torch.load("weights.pth")["step"] == 3
    assert train(*options) == train(*options, "--resume", "--seed=1") == 1
    assert re.search(r"(?s)exists\. Add --resume.*seed 0, not 1", capsys.readouterr().err)
    assert train(*options, "--resume") == 0
    torch.testing.assert_close(weights("weights.pth"), weights("straight.pth"), atol=0, rtol=0)


def test_a_finished_run_goes_on_as_an_unbroken_one_but_only_on_its_own_pairs(capsys):
    train("safa", "--epochs=3", output="straight.pth")
    train("safa")
    assert train("safa", "--resume", "--epochs=3", "--data-arg=size=4") == 1
    assert "trained on other pairs" in capsys.readouterr().err
    assert train("safa", "--resume", "--epochs=3") == 0
    torch.testing.assert_close(weights("weights.pth"), weights("straight.pth"), atol=0, rtol=0)


def test_a_run_that_the_first_release_saved_resumes_on_other_hardware():
    saved = torch.load(Path(__file__).with_name("safa-format-1.pth"))
    # The release hashed its pairs in this way. The demo's files differ between processors.
    queries = open_dataset("demo-vigor", split="train", size=8, shrink=8).queries
    listed = repr([(q.id, q.tile, q.positions, q.path.stat().st_size) for q in queries])
    saved["options"]["pairs"] = sha256(listed.encode()).hexdigest()
    torch.save(saved, "weights.pth")
    command = "safa --set size=8,16 --set width=2 --set stages=2 --from-scratch --batch-size 2"
    more = "--epochs=1 --resume --device=cpu --precision=bfloat16 --chunk-size=1 -o weights.pth"
    assert main([*command.split(), *DATA, *more.split()]) == 0
    resumed = torch.load("weights.pth")
    assert (saved["step"], resumed["step"], resumed["optimizer"]["state"][0]["step"]) == (2, 4, 4)
    torch.testing.assert_close(resumed["state_dict"], saved["state_dict"], atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("name", "advice"), [("safa", "Add --chunk-size 2,"), ("oricnn", "Lower --batch-size.")]
)
def test_running_out_of_memory_names_the_option_that_helps(monkeypatch, capsys, name, advice):
    def exhausted(self, pairs):
        raise torch.cuda.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(adapter(name), "predict", exhausted)
    assert train(name) == 1
    assert advice in capsys.readouterr().err


def test_an_edited_corruption_is_not_resumed(tmp_path, capsys):
    mine, options = tmp_path / "dims.py", ("--strategy=half", "--corrupt=dims.py:dim")
    mine.write_text("def dim(image, severity, rng): return image // severity")
    train("safa", *options)
    assert train("safa", *options, "--resume") == 0
    mine.write_text("def dim(image, severity, rng): return image // (severity + 1)")
    assert train("safa", *options, "--resume") == 1
    assert "other pairs, labels or corruptions" in capsys.readouterr().err


def test_it_suggests_scoring_with_the_sizes_that_it_trained_with(capsys):
    train("safa", "--like=cvusa", "--epochs=1")
    assert "--cvgl-model-arg=dataset=cvusa --cvgl-data=demo-vigor" in capsys.readouterr().out


def test_it_never_suggests_scoring_on_what_it_trained_on(capsys):
    train("safa", "--data-arg=split=test")
    assert "--cvgl-data=demo-vigor" not in capsys.readouterr().out


@pytest.mark.parametrize(
    "option", ["--strategy=enhanced", "--turns", "--asam=2", "--seed=1", "--precision=bfloat16"]
)
def test_each_option_changes_what_is_learned(option):
    train("safa", output="plain.pth")
    train("safa", option)
    plain, other = weights("plain.pth"), weights("weights.pth")
    assert not all(map(torch.equal, plain.values(), other.values()))


@pytest.mark.parametrize(
    ("name", "option", "message"),
    [
        ("safa", "--set=widht=8", "no setting widht. It has: size, width, stages"),
        ("safa", "--set=size=32", "size takes HEIGHT,WIDTH"),
        ("safa", "--set=stages=9", "cannot be built: VGG16 has 1 to 5 stages"),
        ("safa", "--batch-size=9", "has 8 pairs"),
        ("safa", "--epochs=0", "at least 1 epoch"),
        ("safa", "--learning-rate=1e30", "Lower --learning-rate"),
        ("safa", "--like=kitti", "no sizes for kitti. Use --like cvusa or cvact or vigor"),
        ("oricnn", "--chunk-size=2", "has batch norm"),
        ("mcc", "--set=aerial_side=36", "must be a multiple of 8"),
        ("safa", "--stage1=first.pth", "Only transgeo"),
        ("sample4geo", "--set=backbone=vit_tiny_patch16_224", "Check the sizes given with --set"),
        ("transgeo", "--set=stage=2", "Add --stage1="),
    ],
)
def test_mistakes_are_named_and_write_no_weights(tmp_path, capsys, name, option, message):
    assert train(name, option) == 1
    assert message in capsys.readouterr().err
    assert list(tmp_path.iterdir()) == []


@pytest.mark.skipif(torch.cuda.is_available(), reason="this machine's GPU works")
def test_a_gpu_that_torch_cannot_use_is_an_error(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    with pytest.raises(SystemExit):
        main(["safa", *DATA, "-o", "weights.pth"])
    assert "Check the driver" in capsys.readouterr().err


def test_asam_takes_the_gradient_at_the_papers_perturbation():
    start, slopes = np.array([1.0, -2.0, 0.5]), np.array([3.0, 1.0, -4.0])
    parameters = [torch.nn.Parameter(torch.tensor(part)) for part in (start[:2], start[2:])]

    def backward():
        (torch.tensor(slopes) * torch.cat(parameters) ** 2 / 2).sum().backward()

    backward()
    take_gradient_uphill(parameters, backward, rho=2)
    gradient = slopes * start
    moved = start + 2 * start**2 * gradient / np.linalg.norm(abs(start) * gradient)
    np.testing.assert_allclose(torch.cat([p.grad for p in parameters]), slopes * moved)
    assert torch.cat(parameters).tolist() == start.tolist()


@pytest.mark.parametrize("way", range(8))
def test_a_turned_scene_still_puts_the_camera_at_its_point(way):
    dataset, model = open_dataset("demo-vigor", size=6, shrink=4), Birdseye()
    errors = []
    for query in dataset.queries:
        tile, (_, x, y) = dataset.tile(query.tile), query.positions[0]
        ground = turned_panorama(query.read(), way)
        aerial, point = turned_tile(tile.read(), (x / 160, y / 160), way)
        meta = PairMeta([Meta("", 512, 256)], [Meta("", 160, 160, tile.metres_per_pixel)])
        prepared = model.prepare_ground(ground)[None], model.prepare_aerial(aerial)[None]
        errors.append(np.linalg.norm(model.localize(*prepared, meta).position[0].numpy() - point))
    assert np.median(errors) < 0.02
