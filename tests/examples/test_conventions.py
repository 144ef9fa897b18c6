"""Preprocessing, pixel centres and losses, against plain statements of the papers' formulas."""

import itertools
import math

import cv2
import numpy as np
import PIL.Image
import pytest
import torch
from pytest_cvgl_examples.dsm import cosine_at_best_heading
from pytest_cvgl_examples.parts import pixels
from pytest_cvgl_examples.parts.branches import soft_margin_triplet
from pytest_cvgl_examples.parts.trainable import Pairs
from scipy.ndimage import map_coordinates
from scipy.special import log_softmax
from torch.utils.data import default_collate

from pytest_cvgl import RetrievalModel
from support.pictures import difference, scene
from support.small_models import SMALL, adapter, small


def test_the_polar_transform_samples_where_safas_does():
    tile = scene(150, 150) // 2 + 30
    i, j = np.mgrid[:24, :96]
    radius, angle = 75 * (24 - 1 - i) / 24, 2 * np.pi * j / 96
    places = 75 + radius * np.cos(angle), 75 - radius * np.sin(angle)
    exact = np.dstack([map_coordinates(tile[..., c] / 1, places, order=1) for c in range(3)])
    assert difference(pixels.polar(tile, (24, 96), stretch=False), exact // 1).mean() < 0.1
    stretched = (exact - exact.min()) * 255 / np.ptp(exact)
    assert difference(pixels.polar(tile, (24, 96)), stretched.round()).mean() < 0.1


def with_pillow(image):
    return np.array(PIL.Image.fromarray(image).resize((64, 32), PIL.Image.Resampling.BILINEAR))


def with_opencv(method):
    return lambda image: cv2.resize(image, (64, 32), interpolation=method)


WHOLE, CROPPED = slice(None), slice(208, 624)


@pytest.fixture(scope="module")
def panorama():
    return scene(832, 1664)


@pytest.mark.parametrize(
    ("name", "dataset", "rows", "resize"),
    [
        ("sample4geo", "cvact-val", WHOLE, with_opencv(cv2.INTER_LINEAR_EXACT)),
        ("transgeo", "cvusa", WHOLE, with_pillow),
        ("transgeo", "cvact-test", CROPPED, with_pillow),
        ("transgeo", "vigor-same", WHOLE, with_pillow),
        ("l2ltr", "cvusa", WHOLE, with_pillow),
        ("l2ltr", "cvact-val", CROPPED, with_opencv(cv2.INTER_AREA)),
        ("geodtr", "cvusa", WHOLE, with_pillow),
        ("geodtr", "cvact-val", CROPPED, with_opencv(cv2.INTER_AREA)),
        ("cvft", "cvact-val", CROPPED, with_opencv(cv2.INTER_AREA)),
        ("cvmnet", "cvusa", WHOLE, with_opencv(cv2.INTER_AREA)),
        ("oricnn", "cvact-val", CROPPED, with_opencv(cv2.INTER_AREA)),
        ("dsm", "demo", WHOLE, with_opencv(cv2.INTER_AREA)),
        ("cvlocationtrans", "robotcar", WHOLE, with_pillow),
    ],
)
def test_each_model_crops_and_resizes_as_its_authors_do(panorama, name, dataset, rows, resize):
    sized = {"size" if "size" in SMALL[name] else "ground_size": (32, 64)}
    prepared = small(name, dataset, **sized).prepare_ground(panorama)
    assert np.array_equal(prepared, resize(panorama[rows]))


@pytest.mark.parametrize(
    ("name", "mean", "deviation"),
    [("l2ltr", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)), ("geodtr", 0.5, 0.5)],
)
def test_pixels_are_scaled_as_the_authors_do(name, mean, deviation):
    image = scene(8, 9)
    scaled = small(name).normalize(torch.from_numpy(image)[None])[0].permute(1, 2, 0)
    np.testing.assert_allclose(scaled, (image / 255 - mean) / deviation, atol=1e-5)


@pytest.mark.parametrize("name", [name for name in SMALL if not adapter(name).batch_dependent])
@torch.no_grad()
def test_an_images_output_does_not_depend_on_its_batch(name):
    model, images = small(name).double(), [scene(96, 96, seed) for seed in range(3)]

    def outputs(some):
        ground = model.encode_ground(default_collate([model.prepare_ground(i) for i in some]))
        aerial = model.encode_aerial(default_collate([model.prepare_aerial(i) for i in some]))
        retrieves = isinstance(model, RetrievalModel)
        return (ground, aerial) if retrieves else model.heads(ground, aerial)

    for together, alone in zip(outputs(images), outputs(images[2:]), strict=True):
        torch.testing.assert_close(together[2:], alone)


def answering(model, row, column, pixels_per_cell):
    """As if the network had hit the authors' target at this pixel."""
    cell = row // pixels_per_cell * 32 + column // pixels_per_cell
    logits, offsets = torch.zeros(1, 1024), torch.zeros(1, 1024, 2)
    logits[0, cell] = 50
    offsets[0, cell] = torch.tensor([row, column]) % pixels_per_cell / pixels_per_cell
    model.heads = lambda *_: (logits, offsets)
    return model


@pytest.mark.parametrize(("south", "west"), [(0, 0), (-155, 60), (85, -130)])
def test_cvlocationtrans_on_vigor_has_the_tiles_centre_at_pixel_127(south, west):
    model = small("cvlocationtrans", "vigor-same", aerial_side=None, cells=32)
    answering(model, 127 + round(0.4 * south), 127 - round(0.4 * west), 8)
    camera = torch.tensor([[320 - west, 320 + south]]) / 640
    torch.testing.assert_close(model.localize(None, None).position, camera)
    assert model.loss(model.heads(), Pairs(None, None, camera + 1e-6, None)) < 1e-6
    one_pixel_east = camera + torch.tensor([1 / 256, 0]) + 1e-6
    loss = model.loss(model.heads(), Pairs(None, None, one_pixel_east, None))
    assert loss >= (1 / 8) ** 2 / 2 - 1e-4


def test_cvlocationtrans_on_robotcar_has_no_shift():
    model = answering(
        small("cvlocationtrans", "robotcar", aerial_side=None, cells=32), 214, 262, 16
    )
    torch.testing.assert_close(
        model.localize(None, None).position, torch.tensor([[262, 214]]) / 512
    )


def test_cvlocationtrans_is_as_confident_as_its_best_cell_is_probable():
    model, logits = small("cvlocationtrans"), torch.zeros(2, 64)
    logits[0, 9] = math.log(3 * 63)
    model.heads = lambda *_: (logits, torch.zeros(2, 64, 2))
    assert model.localize(None, None).confidence.tolist() == pytest.approx([3 / 4, 1 / 64])


@pytest.mark.parametrize("seen", [16, 5])
def test_dsm_scores_the_best_heading(seen):
    rng = np.random.default_rng(seen)
    ground, aerial = rng.normal(size=(3, 2, 4, seen)), rng.normal(size=(5, 2, 4, 16))

    def score(query, tile):
        windows = [np.roll(tile, -shift, axis=2)[..., :seen] for shift in range(16)]
        best = max(windows, key=lambda window: (window * query).sum())
        return (best * query).sum() / np.linalg.norm(best) / np.linalg.norm(query)

    scores = cosine_at_best_heading(torch.tensor(ground), torch.tensor(aerial))
    np.testing.assert_allclose(scores, [[score(q, tile) for tile in aerial] for q in ground])


@torch.no_grad()
def test_dsms_tile_features_turn_with_the_tile():
    model, tile = small("dsm"), torch.from_numpy(scene(32, 64))[None]
    turned = model.encode_aerial(tile.roll(16, dims=2))
    assert turned.shape == (1, 16, 1, 8)
    torch.testing.assert_close(turned, model.encode_aerial(tile).roll(2, dims=3))


def test_the_triplet_loss_leaves_out_pairs_that_share_a_tile():
    cosines, tiles = torch.rand(4, 4, generator=torch.Generator().manual_seed(0)), [7, 3, 7, 5]
    terms = [
        math.log1p(math.exp(10 * ((2 - 2 * cosines[i, i]) - (2 - 2 * other))))
        for i, j in itertools.product(range(4), repeat=2)
        for other in (cosines[i, j], cosines[j, i])
        if tiles[i] != tiles[j]
    ]
    matches = torch.tensor(np.equal.outer(tiles, tiles))
    assert soft_margin_triplet(cosines, matches) == pytest.approx(np.mean(terms))


def test_sample4geo_shares_its_target_among_all_true_tiles():
    ground, aerial = np.linalg.qr(np.random.default_rng(0).normal(size=(2, 3, 3))).Q
    matches = np.array([[1, 1, 0], [0, 1, 0], [0, 0, 1]], bool)
    logits = ground @ aerial.T / 0.07
    terms = [
        -0.9 * log_softmax(scores)[true].mean() - 0.1 * log_softmax(scores).mean()
        for scores, true in zip([*logits, *logits.T], [*matches, *matches.T], strict=True)
    ]
    pairs = Pairs(None, None, None, torch.tensor(matches))
    loss = small("sample4geo").loss((torch.tensor(ground), torch.tensor(aerial)), pairs)
    assert loss.item() == pytest.approx(np.mean(terms))
