import pickle

import cv2
import numpy as np
import PIL.Image
import pytest
import torch
from torch.utils.data import DataLoader

from pytest_cvgl import DataError, OptionError
from pytest_cvgl.enhance import AdaIn, Corrupt, Strategy, Stylize, clahe
from support.pictures import scene
from support.reference_outputs import Reference

# The index of each convolution in the two files, and its output's width.
ENCODER = {
    0: 3,
    2: 64,
    5: 64,
    9: 128,
    12: 128,
    16: 256,
    19: 256,
    22: 256,
    25: 256,
    29: 512,
    32: 512,
}
DECODER = {1: 256, 5: 256, 8: 256, 11: 256, 14: 128, 18: 128, 21: 64, 25: 64, 28: 3}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """Two styles, and random weights in the usual files' layout."""
    folder, generator = tmp_path_factory.mktemp("adain"), torch.Generator().manual_seed(0)
    for name, inputs, widths in (("vgg.pth", 3, ENCODER), ("decoder.pth", 512, DECODER)):
        state = {}
        for index, width in widths.items():
            side = 3 if index else 1
            weight = torch.randn(width, inputs, side, side, generator=generator)
            state[f"{index}.weight"] = weight * (2 / inputs) ** 0.5 / side
            state[f"{index}.bias"], inputs = torch.full((width,), 0.05), width
        torch.save(state, folder / name)
    (folder / "styles").mkdir()
    PIL.Image.fromarray(scene(40, 50)).save(folder / "styles/a.JPG")
    PIL.Image.fromarray(scene(50, 40, 1)).convert("L").save(folder / "styles/b.png")
    (folder / "styles/._a.jpg").write_bytes(b"what macOS leaves in archives")
    return folder / "styles", folder / "vgg.pth", folder / "decoder.pth"


@pytest.mark.parametrize("size", [(224, 320), (375, 1242), (40, 51), (51, 40), (3, 5)])
def test_clahe_equalizes_each_channel_as_the_authors_do(size):
    image = (scene(375, 1242) // 3)[: size[0], : size[1]]
    expected = np.dstack(
        [cv2.createCLAHE(2.0, (8, 8)).apply(image[..., c].copy()) for c in range(3)]
    )
    assert np.array_equal(clahe(image), expected)
    assert np.array_equal(clahe(PIL.Image.fromarray(image)), expected)
    assert isinstance(clahe(PIL.Image.fromarray(image)), PIL.Image.Image)
    with pytest.raises(OptionError, match="uint8"):
        clahe(image / 255)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_adain_gives_the_reference_outputs(reference_dir, tmp_path, dtype):
    reference = Reference(reference_dir, "adain")
    for part in ("vgg", "decoder"):
        torch.save(reference.state(part), tmp_path / part)
    network = AdaIn(tmp_path / "vgg", tmp_path / "decoder").to(dtype)
    inputs = reference.inputs("alpha_1", dtype)
    features = network.encoder(inputs["content"])
    reference.check("alpha_1", dtype, content_features=features, stylized=network(**inputs))
    torch.testing.assert_close(network(**inputs, strength=0), network.decoder(features))


@pytest.mark.parametrize("size", [None, 24])
def test_stylizing_keeps_the_size_and_draws_each_style(files, size):
    stylize, image = Stylize(*files, size=size), scene(37, 51)
    results = [stylize(image, np.random.default_rng(seed)) for seed in range(6)]
    assert {(result.shape, result.dtype) for result in results} == {(image.shape, image.dtype)}
    assert len({result.tobytes() for result in results}) == 2


def test_swapped_files_and_an_empty_folder_are_named(files, tmp_path):
    styles, encoder, decoder = files
    with pytest.raises(DataError, match=r"decoder\.pth .* is not AdaIN's vgg_normalised\.pth"):
        Stylize(styles, decoder, encoder)
    with pytest.raises(DataError, match="holds no images"):
        Stylize(tmp_path, encoder, decoder)


@pytest.mark.parametrize(
    ("name", "fewest", "most"), [("standard", 0, 0), ("half", 450, 550), ("enhanced", 1000, 1000)]
)
def test_each_strategy_enhances_its_share(name, fewest, most):
    torch.manual_seed(0)
    strategy, black = Strategy(name, np.invert), np.zeros((1, 1, 3), np.uint8)
    assert fewest <= sum(strategy(black).any() for _ in range(1000)) <= most


class Copies:
    def __init__(self, transform):
        self.transform, self.image = transform, scene(32, 48) // 2

    def __len__(self):
        return 32

    def __getitem__(self, index):
        return not np.array_equal(self.transform(self.image), self.image)


@pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")
@pytest.mark.parametrize("kind", ["clahe", "adain"])
def test_workers_and_epochs_draw_differently_and_a_seed_repeats_them(files, kind):
    enhancement = clahe if kind == "clahe" else Stylize(*files, size=None)
    enhancement(scene(96, 128))  # the parent's thread pools are running before it forks
    copies = Copies(pickle.loads(pickle.dumps(Strategy("half", enhancement))))
    loader = DataLoader(copies, batch_size=16, num_workers=2, timeout=60)
    torch.manual_seed(0)
    batches = [tuple(batch.tolist()) for _ in range(2) for batch in loader]
    assert len(set(batches)) == 4
    torch.manual_seed(0)
    assert [tuple(batch.tolist()) for batch in loader] == batches[:2]


@pytest.mark.parametrize(
    ("transform", "draws"),
    [
        (clahe, False),
        (Strategy("enhanced", clahe), False),
        (Strategy("standard", Corrupt("fog")), False),
        (Strategy("half", clahe), True),
        (Strategy("enhanced", Corrupt("fog")), True),
    ],
)
def test_only_a_random_transform_draws_from_torchs_generator(transform, draws):
    before = torch.get_rng_state()
    transform(np.zeros((32, 32, 3), np.uint8))
    assert torch.get_rng_state().equal(before) != draws
