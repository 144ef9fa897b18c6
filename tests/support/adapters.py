"""Small adapters, sound and broken. Plugin tests load this file by path."""

import os
import sys
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch

import pytest_cvgl


def thumbnail(image):
    small = cv2.resize(image, (8, 8), interpolation=cv2.INTER_AREA).astype(np.float32)
    return small - 125


class Pixels(pytest_cvgl.RetrievalModel):
    """With `log`, it appends the view and size of each batch to that file."""

    def __init__(self, log: Path | None = None):
        super().__init__()
        self.log = log

    def prepare_ground(self, image):
        return thumbnail(image)

    prepare_aerial = prepare_ground

    def encode_ground(self, batch):
        return self.encode("ground", batch)

    def encode_aerial(self, batch):
        return self.encode("aerial", batch)

    def encode(self, view, batch):
        if self.log:
            with self.log.open("a") as log:
                log.write(f"{view} {len(batch)}\n")
        return batch.flatten(1)


def images_encoded(log, view):
    """Leaves out the self-check, whose batches have 4 images."""
    lines = log.read_text().splitlines() if log.exists() else []
    sizes = (int(line.split()[1]) for line in lines if line.startswith(view))
    return sum(size for size in sizes if size != 4)


class Broken(Pixels):
    def __init__(self, fault: str):
        super().__init__()
        self.fault = fault
        if fault == "unbuildable":
            raise FileNotFoundError("best.pth")

    def encode(self, view, batch):
        rows = batch.flatten(1)
        match self.fault:
            case "constant":
                return torch.ones_like(rows)
            case "constant-ground" if view == "ground":
                return torch.ones_like(rows)
            case "nan":
                return rows * torch.nan
            case "infinite" if view == "ground":
                return rows.index_fill(0, rows.new_zeros(1).long(), torch.inf)
            case "short":
                return rows[1:]
            case "unequal" if view == "ground":
                return rows[:, :100]
            case "ragged":
                return rows[:, : len(rows)]
            case "tuple":
                return rows, rows
            case "random":
                return torch.from_numpy(
                    np.random.default_rng(int(rows.abs().sum())).random(rows.shape)
                )
            case "row-number":
                return torch.eye(len(rows), 64)
            case "raises":
                return {"weights": rows}["wieghts"]
            case "exits":
                sys.exit(0)
            case "skips":
                pytest.skip("no weights here")
        return rows


def has_no_contrast(batch):
    return batch.std(dim=(1, 2)).mean() < 2.4


class Centred(Pixels):
    """Unmoved by a loss of contrast, unless `damaged`."""

    def __init__(self, damaged: bool = False):
        super().__init__()
        self.damaged = damaged

    def encode(self, view, batch):
        seen = batch.flip(1, 2) if self.damaged and has_no_contrast(batch) else batch
        return (seen - seen.mean(dim=(1, 2), keepdim=True)).flatten(1)


class Stalls(Pixels):
    """If the file `stall` is there, it stops once, at `contrast-5`, and notes its process id."""

    def __init__(self, log: Path | None = None):
        super().__init__(log)
        self.weight = torch.nn.Parameter(torch.ones(1))  # or else its log counts as weights

    def encode_ground(self, batch):
        if has_no_contrast(batch) and Path("stall").exists():
            Path("stall").rename("stalled").write_text(str(os.getpid()))
            time.sleep(300)
        return super().encode_ground(batch)


class Unseeded(Pixels):
    def __init__(self):
        super().__init__()
        self.register_buffer("weight", torch.tensor(os.getpid()))


class FailsWithoutContrast(Pixels):
    """Sound but for `contrast-5`, where it returns NaN or takes its process down."""

    def __init__(self, crash: bool = False, factor: float = torch.nan):
        super().__init__()
        self.crash, self.factor = crash, factor

    def encode_ground(self, batch):
        if has_no_contrast(batch):
            if self.crash:
                os._exit(1)
            return batch.flatten(1) * self.factor
        return batch.flatten(1)


class CentreGuess(pytest_cvgl.LocalizationModel):
    def prepare_ground(self, image):
        return 0

    prepare_aerial = prepare_ground

    def localize(self, ground, aerial):
        return np.full((len(ground), 2), 0.5)


class MarkerFinder(pytest_cvgl.LocalizationModel):
    """Finds the red dot without looking at the ground image, which makes it a guesser."""

    def prepare_ground(self, image):
        return thumbnail(image)

    def prepare_aerial(self, image):
        rows, columns = np.nonzero((image[..., 0] > 200) & (image[..., 1] < 60))
        place = (columns.mean() + 0.5) / image.shape[1], (rows.mean() + 0.5) / image.shape[0]
        return {"thumbnail": thumbnail(image), "marker": np.array(place)}

    def localize(self, ground, aerial):
        return aerial["marker"]


class CollapsedFinder(MarkerFinder):
    """All but guesses the centre."""

    def localize(self, ground, aerial):
        return 0.5 + (MatchingFinder.localize(self, ground, aerial) - 0.5) / 100


class MatchingFinder(MarkerFinder):
    """Reports the dot only if the ground image looks like the tile, and else a corner."""

    def localize(self, ground, aerial):
        alike = (ground - aerial["thumbnail"]).abs().flatten(1).mean(1) < 8
        return aerial["marker"] * alike[:, None]


class BothRoles(pytest_cvgl.RetrievalModel, MarkerFinder):
    def __init__(self, log: Path | None = None):
        super().__init__()
        self.pixels = Pixels(log)

    def encode_ground(self, batch):
        return self.pixels.encode_ground(batch)

    def encode_aerial(self, batch):
        return torch.cat([batch["thumbnail"].flatten(1), batch["marker"].float()], dim=1)

    def similarity(self, ground, aerial):
        return -torch.cdist(ground, aerial[:, :-2])

    def localize(self, ground, aerial):
        return aerial[:, -2:] * ((ground - aerial[:, :-2]).abs().mean(1, keepdim=True) < 8)
