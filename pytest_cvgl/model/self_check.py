"""The adapter's self-check: does each answer follow from its own pixels, and from nothing else?

The model answers a few images several times, in other company and with other pixels. Rounding
changes every answer a little, so a change is always judged against the distance between the
answers for different images, and against what a plain repeat of the call does.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from pytest_cvgl.errors import ModelError
from pytest_cvgl.model.answers import (
    Floats,
    Outputs,
    Sketch,
    distances,
    sampled_values,
    sketch_of,
    spread,
    standardized,
)
from pytest_cvgl.model.batches import Prepared, stacked
from pytest_cvgl.model.calls import CheckedModel
from pytest_cvgl.model.meta import Meta
from pytest_cvgl.model.pose import Pose

ROWS = 4  # images in each call
_ROUNDS = 4  # of other images, before a suspicion becomes a failure
_MOVED = 0.1  # of the distance between different images


class Trial(NamedTuple):
    """The prepared images of one round. Every list has `ROWS` of them, but `tiles` has twice that.

    `clean` and `damaged` show different queries, whose true tiles are the two halves of `tiles`.
    `swapped` has the `meta` of `clean`, each with the pixels of the next clean image.
    """

    clean: Sequence[Prepared]
    damaged: Sequence[Prepared]
    swapped: Sequence[Prepared]
    tiles: Sequence[Prepared]


class _Described(NamedTuple):
    rows: torch.Tensor
    metas: list[Meta]


class _Setting(NamedTuple):
    """What a custom `similarity` gets besides the queries under test."""

    tiles: _Described  # repeated to the width of a real call
    others: _Described | None  # further queries; with none, each query comes twice


class Signs(NamedTuple):
    """For one method, which rows showed each sign of a fault."""

    ignored_pixels: NDArray[np.bool_]  # the answer stayed when only the pixels changed
    followed_image: NDArray[np.bool_]  # it moved when the pixels and `meta` both changed
    moved_by_repeat: NDArray[np.bool_]  # a row for clean images, and a row for damaged ones
    moved_by_company: NDArray[np.bool_]  # likewise

    @property
    def suspicious(self) -> bool:
        ignored = self.ignored_pixels & self.followed_image
        return bool(ignored.any() or self.moved_by_repeat.any() or self.moved_by_company.any())


class SelfCheck:
    """Runs the check once, before anything is scored."""

    def __init__(
        self,
        model: CheckedModel,
        roles: Collection[str],
        batch_size: int,
        tiles_in_a_call: int,
    ) -> None:
        self._model, self._roles = model, roles
        self._batch_size, self._tiles_in_a_call = batch_size, tiles_in_a_call

    def run(self, trial: Callable[[int], Trial]) -> Sketch:
        """Raise `ModelError` for a faulty adapter. Otherwise return a sketch of its answers.

        `trial` prepares the images of a round, given its number.
        """
        with self._model.on_trial():
            first, signs = self._round(trial(0), thorough=False)
            if any(own.suspicious for own in signs.values()):
                self._confirm(map(trial, range(_ROUNDS)))
        return sketch_of(*first)

    def sketch(self, trial: Trial) -> Sketch:
        """Sketch the answers for the clean images alone, and check nothing."""
        with self._model.on_trial():
            return sketch_of(self._answers(trial.clean, trial.tiles[:ROWS], self._setting(trial)))

    def _confirm(self, trials: Iterable[Trial]) -> None:
        rounds = [self._round(trial, thorough=True)[1] for trial in trials]
        signs = {}
        first = f"encode_{self._model.query_view}"
        for method in sorted(rounds[0], key=lambda method: method != first):
            columns = zip(*(own[method] for own in rounds if method in own), strict=True)
            signs[method] = Signs(*map(np.hstack, columns))
        # A fixed guess gets its clean scores, and then fails the guessing test.
        if any(own.followed_image.any() for own in signs.values()):
            for method, own in signs.items():
                self._judge(method, own)

    def _round(self, trial: Trial, thorough: bool) -> tuple[list[Outputs], dict[str, Signs]]:
        """The answers for the clean images and the damaged ones, and each method's signs."""
        ground, tiles = [*trial.clean, *trial.damaged], trial.tiles
        own = np.arange(2 * ROWS).reshape(2, ROWS)
        setting = self._setting(trial)

        def answers(rows: NDArray[Any], pictures: Sequence[Prepared] = ()) -> Outputs:
            chosen = pictures or [ground[row] for row in rows]
            return self._answers(chosen, [tiles[row] for row in rows], setting)

        alone = [answers(rows) for rows in own]
        swapped = answers(own[0], trial.swapped)
        # Each call takes every other image from the other call. Unless the model draws random
        # numbers, which fall by position, each image also moves to the next row.
        mixed = np.where(np.arange(ROWS) % 2, own[::-1], own)
        mixed = np.roll(mixed, 0 if self._model.caller.has_drawn else 1, axis=1)
        with_twins = setting and setting._replace(others=None)
        in_company = [
            self._answers([ground[n] for n in rows], [tiles[n] for n in rows], with_twins)
            for rows in mixed
        ]
        again = [answers(own[0]), answers(own[1]) if thorough else alone[1]]
        # The next image under its own `meta` shows whether its pixels should have mattered.
        rotated = answers(own[0], [*trial.clean[1:], trial.clean[0]]) if thorough else None

        signs = {}
        for method, clean in alone[0].items():
            with suppress(ValueError, KeyError):  # outputs of varying shapes do not compare
                before, repeat, company = (
                    np.vstack([call[method] for call in calls])
                    for calls in (alone, again, in_company)
                )
                limit, noise = _MOVED * spread(before), distances(before, repeat)
                still = min(2 * float(np.median(noise[:ROWS])), limit)
                # Until a thorough round tells, assume that an answer which varies follows.
                follows = np.full(ROWS, limit > 0 and method != f"encode_{self._model.tile_view}")
                signs[method] = Signs(
                    distances(clean, swapped[method]) <= still,
                    follows & (distances(clean, rotated[method]) > limit if rotated else True),
                    noise[own] > limit,
                    distances(before, company[np.argsort(mixed, axis=None)])[own] > limit,
                )
        return alone, signs

    def _judge(self, method: str, signs: Signs) -> None:
        """Shares of rows decide, since rounding alone can move a few peaks of a heat map."""
        culprit = f"{self._model.name}.{method}"
        if (signs.ignored_pixels & signs.followed_image).mean() >= 3 / 4:
            raise ModelError(
                f"The answer of {culprit} does not follow the pixels that the model is given.\n"
                "  It stayed the same when only the ground image's pixels changed, so every subset "
                "would get the clean images' score. Remove any cache or file lookup that is keyed "
                "on meta, in this method or in prepare_ground."
            )
        if self._model.batch_dependent:
            return
        by_repeat, by_company = signs.moved_by_repeat.mean(1), signs.moved_by_company.mean(1)
        if (by_repeat >= 3 / 4).any():
            raise ModelError(
                f"{culprit} gave another answer when it was called again with the same batch.\n"
                "  It keeps state between calls, or draws from a random generator of its own. "
                "Remove the state, or draw from torch's or NumPy's global generator. If the model "
                "adapts at test time by design, set batch_dependent = True on the adapter."
            )
        if (by_company >= 3 / 8 + 2 * by_repeat).any():
            raise ModelError(
                f"The answer of {culprit} for one image depends on the rest of the batch.\n"
                "  Each batch holds one corruption, so the model could cancel it, which it could "
                "not do for a single photograph. Look for BatchNorm without running statistics, "
                "swapped axes, dynamic quantization, or a mean, maximum or softmax over the batch. "
                "If this is by design, set batch_dependent = True on the adapter."
            )

    def _setting(self, trial: Trial) -> _Setting | None:
        model = self._model
        if "retrieval" not in self._roles or model.uses_cosine:
            return None
        tiles = self._descriptors(model.tile_view, trial.tiles)
        columns = [n % len(tiles) for n in range(self._tiles_in_a_call)]
        others = _Described(
            self._descriptors(model.query_view, trial.damaged), [p.meta for p in trial.damaged]
        )
        return _Setting(_Described(tiles[columns], [trial.tiles[n].meta for n in columns]), others)

    def _descriptors(self, view: str, images: Sequence[Prepared]) -> torch.Tensor:
        batches = (stacked(images[part]) for part in self._batches(len(images)))
        rows = [self._model.descriptors(self._model.encode(view, batch)) for batch in batches]
        self._model.check_sizes(f"encode_{view}", rows)
        return torch.cat(rows)

    def _answers(
        self, pictures: Sequence[Prepared], tiles: Sequence[Prepared], setting: _Setting | None
    ) -> Outputs:
        model, retrieves = self._model, "retrieval" in self._roles
        rows: dict[str, list[Floats]] = {}
        descriptors = []
        for part in self._batches(len(pictures)):
            aerial = model.encode(model.tile_view, stacked(tiles[part])).kept()
            ground = model.encode(model.query_view, stacked(pictures[part])).kept()
            outputs = {
                f"encode_{own.view}": model.descriptors(own) if retrieves else own.features
                for own in (aerial, ground)
            }
            descriptors.append(outputs[f"encode_{model.query_view}"])
            if "localization" in self._roles:
                outputs |= _by_field(model.localize(ground, aerial))
            for method, output in outputs.items():
                rows.setdefault(method, []).extend(sampled_values(output, len(ground.metas)))
        if setting:
            # Whatever the batch size, `similarity` gets many queries at once.
            own = _Described(torch.cat(descriptors), [picture.meta for picture in pictures])
            others = setting.others or own
            meta = own.metas + others.metas, setting.tiles.metas
            scores = model.similarity(torch.cat([own.rows, others.rows]), setting.tiles.rows, meta)
            rows["similarity"] = list(map(standardized, sampled_values(scores[:ROWS], ROWS)))
        sizes = {method: {len(row) for row in own} for method, own in rows.items()}
        return {method: np.array(own) for method, own in rows.items() if len(sizes[method]) == 1}

    def _batches(self, count: int) -> Iterator[slice]:
        size = max(n for n in (1, 2, ROWS) if n <= self._batch_size)
        return (slice(start, start + size) for start in range(0, count, size))


def _by_field(pose: Pose) -> dict[str, torch.Tensor]:
    """The fields are checked apart, since each has a scale of its own."""
    fields = {"localize": pose.position}
    if pose.heading is not None:
        angle = torch.deg2rad(pose.heading)
        fields["localize's heading"] = torch.stack([angle.cos(), angle.sin()], dim=1)
    if pose.confidence is not None:
        fields["localize's confidence"] = pose.confidence
    return fields
