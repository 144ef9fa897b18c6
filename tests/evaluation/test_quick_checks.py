"""`--cvgl-gallery` and `NetworkAdapter`."""

import re
from pathlib import Path

import numpy as np
import pytest
import torch
from pytest_cvgl_examples.dsm import Dsm
from pytest_cvgl_examples.parts.trainable import Untrained

import pytest_cvgl
from pytest_cvgl import DataError, NetworkAdapter, OptionError, evaluate, judge, open_dataset
from pytest_cvgl.reports.sentences import caveats, heading
from pytest_cvgl.subsets import MIXED
from support.adapters import Pixels, images_encoded, thumbnail
from support.layouts import write_mosaics
from support.plans import make_plan


def test_a_small_gallery_keeps_the_true_tiles_and_a_seeded_choice(tiny):
    whole, *plans = (make_plan(tiny, queries=8, gallery=size) for size in (None, 12, 12, 16))
    first, again, larger = ({tile.id for tile in plan.dataset.gallery} for plan in plans)
    assert plans[0].queries == whole.queries
    assert {query.tile for query in whole.queries} < first == again < larger
    assert (len(first), len(larger)) == (12, 16)
    with pytest.raises(OptionError, match="8 tiles of their own"):
        make_plan(tiny, queries=8, gallery=7)


def test_its_scores_are_marked_and_never_meet_the_full_gallerys(tiny, tmp_path):
    full = evaluate(Pixels(), tiny, "mixed", queries=9, loaders=0)
    quick = evaluate(Pixels(tmp_path / "log"), tiny, "mixed", queries=9, gallery=13, loaders=0)
    assert judge(quick)
    assert images_encoded(tmp_path / "log", "aerial") == 13
    assert (
        quick.outcomes["retrieval", MIXED]["rank"] <= full.outcomes["retrieval", MIXED]["rank"]
    ).all()
    assert "(gallery=13): 9 of 24 queries, 13 tiles" in heading(quick)
    assert any("do not compare with those on the full gallery" in note for note in caveats(quick))
    with pytest.raises(DataError, match="gallery=13"):
        judge(quick, baseline=full)
    assert judge(evaluate(Pixels(), tiny, "mixed", queries=9, gallery=99, loaders=0), baseline=full)


def test_the_manuals_check_leaves_a_training_network_as_it_was(tmp_path, capsys):
    page = (Path(__file__).parents[2] / "docs/adapters.md").read_text()
    network = torch.nn.Sequential(torch.nn.BatchNorm2d(3), torch.nn.Dropout(), torch.nn.Flatten())
    names = {
        "pytest_cvgl": pytest_cvgl,
        "network": network,
        "transform": lambda image: torch.tensor(
            np.array(image.resize((4, 4))).T / 255 - 0.5
        ).float(),
        "dataset": open_dataset("csv", write_mosaics(tmp_path, 30)),
    }
    generator = torch.get_rng_state()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names)
    assert float(capsys.readouterr().out.split()[0]) == 1
    assert network.training
    assert network[0].num_batches_tracked == 0
    assert torch.get_rng_state().equal(generator)


def test_each_view_can_have_its_own_method_and_transform(tiny):
    class Branches(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.sign = torch.nn.Parameter(torch.tensor(-1.0))

        def street(self, batch):
            return batch

        def overhead(self, batch):
            return self.sign * batch

    net = Branches()
    model = NetworkAdapter(net.street, thumbnail, net.overhead, lambda a: -thumbnail(a), pil=False)
    assert list(model.parameters()) == [net.sign]
    assert evaluate(model, tiny, "clean")["clean"]["recall@1"] > 0.9


def test_dsm_takes_a_narrow_view_at_its_own_scale(tiny_root):
    model, widths = Dsm(Untrained({"size": (32, 128), "width": 2})), set()
    model.ground.register_forward_pre_hook(lambda _, inputs: widths.add(inputs[0].shape[-1]))
    evaluate(model, open_dataset("cvusa", tiny_root, fov=90), "clean", loaders=0)
    assert widths == {32}
