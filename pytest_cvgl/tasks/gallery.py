"""`Gallery`: the encoded tiles, and the scores of a block of queries against them."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from pytest_cvgl.datasets.records import Dataset, Query
from pytest_cvgl.errors import ModelError
from pytest_cvgl.model.calls import CheckedModel
from pytest_cvgl.model.meta import Meta
from pytest_cvgl.shortages import naming_shortages
from pytest_cvgl.storage import digest
from pytest_cvgl.tasks.confidence import in_order_of
from pytest_cvgl.tasks.outcomes import Outcomes
from pytest_cvgl.tasks.ranking import Ranker
from pytest_cvgl.tasks.similarity import Similarity

# Scores held at once. It bounds ranking's memory until one row alone would take this many.
_SCORES_AT_ONCE = 2**26


class Gallery:
    """The encoded tiles, against which queries are ranked."""

    def __init__(
        self,
        dataset: Dataset,
        model: CheckedModel,
        descriptors: Tensor,
        files: Sequence[str],
        hashes: Sequence[str],
        metas: Sequence[tuple[Any, ...]],
    ) -> None:
        self._model, self._descriptors = model, descriptors
        self._ranker = Ranker(dataset, files, hashes, model.device)
        self._similarity = (
            None if model.uses_cosine else Similarity(model, descriptors, [Meta(*m) for m in metas])
        )
        self.facts: dict[str, Any] = {
            "gallery_content": digest(*sorted(files)),
            "descriptor_size": descriptors[0].numel(),
            **self._ranker.counts,
        }

    def outcomes(
        self, ground: Tensor, metas: list[Meta], queries: Sequence[Query], with_rivals: bool
    ) -> Outcomes:
        at_once = _SCORES_AT_ONCE // (4 if self._ranker.has_several_true else 1)  # with indices
        step, parts = max(1, at_once // len(self._descriptors)), []
        advice = "Give the job more memory, or run fewer workers on each device."
        with naming_shortages(f"Ranking {len(self._descriptors):,} tiles", advice):
            for start in range(0, len(queries), step):
                rows = slice(start, start + step)
                scores = self._scores(ground[rows], metas[rows], queries[rows])
                parts.append(self._ranker.outcomes(scores, queries[rows], with_rivals))
        columns = {name: torch.cat([p[name] for p in parts]).cpu().numpy() for name in parts[0]}
        return columns | {"confidence": in_order_of(columns["confidence"])}

    def _scores(self, ground: Tensor, metas: list[Meta], queries: Sequence[Query]) -> Tensor:
        if self._similarity:
            paths = [query.path for query in queries]
            return self._model.finite("similarity", self._similarity(ground, metas), paths)
        if ground.shape[1] != self._descriptors.shape[1]:
            raise ModelError(
                f"{self._model.name}'s descriptors are of unequal size: {ground.shape[1]:,} values "
                f"for a ground image and {self._descriptors.shape[1]:,} for a tile. Make them "
                "equal, or define similarity."
            )
        return cosine(ground, self._descriptors, self._ranker.room(len(ground)))


def cosine(ground: Tensor, gallery: Tensor, out: Tensor | None = None) -> Tensor:
    """Multiply unit-length rows in full float32, whatever precision the model chose for itself."""
    with _full_precision(ground.device), torch.autocast(ground.device.type, enabled=False):
        return torch.matmul(ground, gallery.T, out=out)


@contextmanager
def _full_precision(device: torch.device) -> Iterator[None]:
    """Turn TF32 and bfloat16 products off, and then leave the model's own setting as it was."""
    if torch.__version__ < "2.9":
        chosen = torch.get_float32_matmul_precision()
        torch.set_float32_matmul_precision("highest")
        try:
            yield
        finally:
            torch.set_float32_matmul_precision(chosen)
        return
    matmul: Any = (torch.backends.cuda if device.type == "cuda" else torch.backends.mkldnn).matmul
    before, matmul.fp32_precision = matmul.fp32_precision, "ieee"
    try:
        yield
    finally:
        # Reading the switch gives an inherited value too, which must not become its own.
        matmul.fp32_precision = "none"
        if matmul.fp32_precision != before:
            matmul.fp32_precision = before
