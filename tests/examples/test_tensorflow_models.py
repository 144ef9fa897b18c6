"""The models whose authors used TensorFlow, against plain float64 statements of their formulas."""

import itertools
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import torch
from pytest_cvgl_examples.cvft import Transport, sinkhorn
from pytest_cvgl_examples.cvmnet import NetVlad
from pytest_cvgl_examples.mcc import Doubling
from pytest_cvgl_examples.parts import vgg
from pytest_cvgl_examples.parts.trainable import Pairs, Untrained
from scipy.ndimage import map_coordinates
from scipy.special import log_softmax, softmax
from torchvision.models.vgg import cfgs, make_layers

from pytest_cvgl import evaluate, open_dataset
from support.pictures import scene
from support.small_models import adapter, small

assert_close = np.testing.assert_allclose


@pytest.fixture(autouse=True)
def seeded_and_without_gradients():
    torch.manual_seed(0)
    with torch.no_grad():
        yield


def unit(values, axis=None):
    return values / np.linalg.norm(values, axis=axis, keepdims=True)


def arrays(layer):
    return [parameter.detach().numpy() for parameter in layer.parameters()]


def randn(*shape):
    return torch.randn(*shape, dtype=torch.float64)


@pytest.mark.parametrize(
    ("name", "parameters", "ground", "aerial", "output"),
    [
        ("cvmnet", 163_782_400, (224, 1232), 512, 4096),
        ("oricnn", 30_695_808, (224, 1232), 512, 1536),
        ("cvft", 30_285_633, (112, 616), 256, 4096),
        ("mcc", 79_696_881, (320, 640), 512, 4096),
        ("vigor-baseline", 34_028_818, (320, 640), 320, 4096),
    ],
)
def test_the_full_size_is_the_authors(name, parameters, ground, aerial, output):
    with torch.device("meta"):
        model, image = adapter(name)(Untrained({})).to("meta"), scene(32, 32)
    assert sum(own.numel() for own in model.parameters()) == parameters
    assert model.prepare_ground(image).shape == (*ground, 3)
    assert model.prepare_aerial(image).shape == (aerial, aerial, 3)
    assert model.encode_ground(torch.empty(1, *ground, 3, device="meta")).numel() == output


@pytest.mark.parametrize("name", ["cvmnet", "cvft", "dsm"])
def test_the_first_three_pretrained_stages_are_frozen(monkeypatch, name):
    with torch.device("meta"):
        imagenet = SimpleNamespace(features=make_layers(cfgs["D"]))
        monkeypatch.setattr(vgg, "backbone", lambda *_: imagenet)
        model = adapter(name)(Untrained({}, pretrained=True))
    assert sum(own.numel() for own in model.parameters() if not own.requires_grad) == 3_470_976


@pytest.mark.parametrize(
    ("name", "dataset", "dtype"),
    [("mcc", "vigor", "f4"), ("mcc", "robotcar", "u1"), ("vigor-baseline", "vigor", "f4")],
)
def test_vigors_images_are_resized_as_floats(name, dataset, dtype):
    image = scene(100, 200)
    expected = cv2.resize(image.astype(dtype), (32, 16), interpolation=cv2.INTER_AREA)
    assert np.array_equal(small(name, dataset).prepare_ground(image), expected)


def test_netvlad_sums_each_features_offset_from_each_centre():
    layer, features = NetVlad(channels=5, clusters=3).double(), randn(1, 5, 2, 4)
    (weight, bias), centres = arrays(layer.assign), layer.centres.numpy()
    sums = np.zeros((5, 3))
    for feature in unit(features.numpy().reshape(5, 8).T, axis=1):
        for cluster, share in enumerate(softmax(weight @ feature + bias)):
            sums[:, cluster] += share * (feature - centres[:, cluster])
    assert_close(layer(features)[0], unit(unit(sums, axis=0).ravel()))


def test_netvlad_starts_by_assigning_features_by_their_distance_from_each_centre():
    layer, feature = NetVlad(channels=5, clusters=3), torch.randn(5)
    distances = ((feature[:, None] - layer.centres) ** 2).sum(dim=0).double().numpy()
    assert_close(layer.assign(feature).softmax(dim=0), softmax(-10 * distances), atol=1e-5)


def plain_sinkhorn(cost):
    plan = np.exp(-100 * cost)
    for _ in range(20):
        plan = plan / plan.sum(axis=1, keepdims=True)
        plan = plan / plan.sum(axis=0, keepdims=True)
    return plan


def test_cvft_transports_the_resized_cells_by_sinkhorns_plan():
    layer, features = Transport(channels=4, side=3).double(), randn(1, 4, 2, 7)
    assert np.array_equal(layer.cost.bias.view(9, 9), np.eye(9))
    layer.cost.weight *= 10
    layer.summary.bias.zero_()
    # TensorFlow 1 samples at the target's index times the ratio of the sizes.
    places = np.mgrid[:3, :3].reshape(2, 9) * [[2 / 3], [7 / 3]]
    cells = np.array([map_coordinates(own, places, order=1, mode="nearest") for own in features[0]])
    (to_summary, _), (to_cost, bias) = arrays(layer.summary), arrays(layer.cost)
    plan = plain_sinkhorn((to_cost @ np.maximum(to_summary @ cells, 0)[0] + bias).reshape(9, 9))
    expected = [sum(plan[i, o] * cells[:, i] for i in range(9)) for o in range(9)]
    assert_close(layer(features)[0], expected)


def test_sinkhorn_survives_costs_whose_exponentials_float32_cannot_hold():
    cost = 3 * torch.rand(1, 6, 6) - 1.5
    assert_close(sinkhorn(cost)[0], plain_sinkhorn(cost[0].double().numpy()), atol=1e-4)


def seen_by_the_first_layer(branch, encode, image):
    inputs = []
    branch.first.register_forward_pre_hook(lambda _, given: inputs.extend(given))
    encode(torch.from_numpy(image)[None])
    return inputs[0][0].numpy()


def test_oricnn_sees_signed_bgr_and_each_pixels_direction():
    model, panorama = (
        small("oricnn", ground_size=(224, 1232), aerial_size=(33, 33)),
        scene(224, 1232),
    )
    seen = seen_by_the_first_layer(model.ground, model.encode_ground, panorama)
    row, column = np.mgrid[:224, :1232]
    assert_close(seen[:3].transpose(1, 2, 0), panorama[..., ::-1] / 127.5 - 1, atol=1e-6)
    assert_close(seen[3:], [2 * column / 1231 - 1, (2 * row - 223) / 1231], atol=1e-6)

    azimuth, radius = seen_by_the_first_layer(model.aerial, model.encode_aerial, scene(33, 33))[3:]
    north, east, south_west = (0, 16), (16, 32), (32, 0)
    assert_close([azimuth[at] for at in (north, east, south_west)], [0, 1 / 2, -3 / 4], atol=1e-6)
    assert_close([radius[16, 16], radius[east], radius[south_west]], [-1, 2**0.5 - 1, 1], atol=1e-6)


def same_convolution(features, weight, bias):
    """TensorFlow's 4×4 convolution with stride 2, of B×C×H×W features."""
    padded = np.pad(features, [(0, 0), (0, 0), *((1, 1 + n % 2) for n in features.shape[2:])])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (4, 4), (2, 3))[:, :, ::2, ::2]
    return np.einsum("bchwij,ocij->bohw", windows, weight) + bias[:, None, None]


def test_oricnn_pools_its_last_three_layers_with_the_batchs_own_statistics():
    branch, rgb = small("oricnn", ground_size=(19, 42)).double().ground, randn(3, 3, 19, 42)
    five = np.concatenate([rgb.flip(1), branch.directions.expand(3, -1, -1, -1)], axis=1)
    maps = [same_convolution(five, *arrays(branch.first))]
    for convolution, _ in branch.later:
        raw = same_convolution(np.maximum(maps[-1], 0.2 * maps[-1]), *arrays(convolution))
        mean, variance = (how(raw, axis=(0, 2, 3), keepdims=True) for how in (np.mean, np.var))
        maps.append((raw - mean) / np.sqrt(variance + 1e-5))
    assert maps[-1].shape[2:] == (2, 3)
    for number, descriptor in enumerate(branch(rgb)):
        resized = np.array([cv2.resize(one, (3, 2)) for own in maps[1:] for one in own[number]])
        assert_close(descriptor, np.cbrt((resized.clip(1e-6) ** 3).mean(axis=(1, 2))), atol=1e-5)


def test_mccs_loss_is_the_heat_maps_cross_entropy_plus_the_cells_infonce():
    model, logits, cosines = (
        small("mcc", aerial_side=512, sigma=4),
        randn(2, 512, 512),
        randn(2, 8, 8),
    )
    cameras, entropies, terms = np.array([[70.2, 310.0], [250.5, 139.9]]), [], []
    for (x, y), own_logits, own_cosines in zip(cameras, logits, cosines, strict=True):
        row, column = np.mgrid[:512, :512] + 0.5
        gaussian = np.exp(-((column - x) ** 2 + (row - y) ** 2) / (2 * 4**2))
        entropies.append(-(gaussian / gaussian.sum() * log_softmax(own_logits.numpy())).sum())
        for i, j in itertools.product(range(8), repeat=2):
            if (weight := gaussian[64 * i :, 64 * j :][:64, :64].max()) > 0.01:
                terms.append((-log_softmax(own_cosines.numpy() / 0.1)[i, j], weight))
    assert len(terms) == 5  # each camera is near a corner, and some cells just miss the limit
    surprises, weights = zip(*terms, strict=True)
    expected = np.mean(entropies) + 10_000 * np.average(surprises, weights=weights)
    pairs = Pairs(None, None, torch.tensor(cameras / 512), None)
    assert_close(model.loss((logits, cosines), pairs), expected, rtol=1e-10)


def test_mcc_describes_each_cell_by_its_own_features_and_puts_its_cosine_first():
    model, given = small("mcc").double(), []
    model.decoder.register_forward_pre_hook(lambda _, inputs: given.extend(inputs))
    ground = model.encode_ground(torch.from_numpy(scene(16, 32))[None])
    _, cosines = model.heads(ground, torch.from_numpy(scene(32, 32))[None])
    cells, skips = given
    assert [skip.shape[1:] for skip in skips] == [(4, 32, 32), (8, 16, 16)]
    expected = unit(model.aerial.summarize(skips[-1][..., 4:8, 12:16])[0].numpy())
    cosine = expected @ unit(ground[0].numpy())
    assert_close([cosines[0, 1, 3], *cells[0, :, 1, 3]], [cosine, cosine, *expected])


def test_mccs_transposed_convolution_is_cropped_as_tensorflows_is():
    stage, features, full = Doubling(1, 1, 0, 1).double(), randn(1, 1, 2, 3), np.zeros((5, 7))
    stage.mix, (weight, bias) = torch.nn.Identity(), arrays(stage.enlarge)
    for (row, column), value in np.ndenumerate(features[0, 0]):
        full[2 * row :, 2 * column :][:3, :3] += value * weight[0, 0]
    assert_close(stage(features)[0, 0], np.maximum(full[:4, :6] + bias, 0))


def test_mcc_answers_with_its_peak_and_that_pixels_probability():
    model, logits = small("mcc"), torch.zeros(1, 32, 32)
    logits[0, 5, 20] = np.log(3 * 1023)
    model.heads = lambda *_: (logits, None)
    pose = model.localize(None, None)
    assert_close([*pose.position[0], *pose.confidence], [20.5 / 32, 5.5 / 32, 3 / 4], rtol=1e-5)


def test_the_vigor_baseline_weighs_positions_by_their_strongest_channel():
    layer, features = small("vigor-baseline").double().aerial[1], randn(1, 3, 4, 4)
    first, first_bias, second, second_bias = arrays(layer)
    flat, expected = features.numpy().reshape(3, 16), []
    for n in range(8):
        hidden = flat.max(axis=0) @ first[:, n] + first_bias[0, n]
        expected.extend(flat @ (hidden @ second[:, n] + second_bias[0, n]))
    assert_close(layer(features)[0], expected)


def test_the_vigor_baselines_offset_head_and_loss():
    model, (ground, aerial, semi) = small("vigor-baseline").double(), 1 + randn(3, 2, 64)
    first, first_bias, second, second_bias = arrays(model.head)
    hidden = np.maximum(np.hstack([aerial, ground]) @ first.T + first_bias, 0)
    predicted = 320 * (hidden @ second.T + second_bias)
    labels, semi_labels = np.array([[[40, -100], [-150, 20]], [[-280, -100], [170, -300]]])

    def points(labels):
        """A label (a, b) puts the camera at row 320 + a and column 320 − b."""
        return torch.tensor([[320 - b, 320 + a] for a, b in labels], dtype=torch.float64) / 640

    def iou(labels):
        shared = np.prod(640 - abs(labels), axis=1)
        return shared / (2 * 640**2 - shared)

    assert_close(model.localize(ground, aerial), points(predicted))
    cosines, semi_cosines = (unit(ground.numpy(), 1) @ unit(x.numpy(), 1).T for x in (aerial, semi))
    gaps = [cosines[i, 1 - i] - cosines[j, j] for i in range(2) for j in range(2)]
    expected = np.log1p(np.exp(20 * np.array(gaps))).mean()
    expected += 0.01 * (((predicted - labels) / 320) ** 2).sum(axis=1).mean()
    pairs = Pairs(None, None, points(labels), torch.eye(2, dtype=torch.bool))
    assert_close(model.loss((ground, aerial), pairs), expected)

    ratios = np.diag(semi_cosines) / np.diag(cosines), iou(semi_labels) / iou(labels)
    expected += 0.1 * (np.subtract(*ratios) ** 2).mean()
    pairs = pairs._replace(semi_positive_points=points(semi_labels))
    assert_close(model.loss((ground, aerial, semi), pairs), expected)


def test_the_vigor_baseline_is_scored_end_to_end():
    dataset = open_dataset("demo-vigor", split="train", size=8, shrink=8)
    results = evaluate(small("vigor-baseline"), dataset, "clean", tasks="end_to_end", loaders=0)
    shares = [results["clean"][name] for name in ("within@5m", "wrong_tile", "wrong_place")]
    assert sum(shares) == pytest.approx(1)
