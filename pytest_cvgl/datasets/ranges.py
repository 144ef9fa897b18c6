"""Deciding, for a whole set of files, which value stands for white."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from pytest_cvgl.datasets.finder import fixed_sample
from pytest_cvgl.datasets.presence import Record
from pytest_cvgl.datasets.records import Dataset
from pytest_cvgl.errors import DataError
from pytest_cvgl.images.reading import decode_samples, may_be_deep, read_bytes
from pytest_cvgl.images.samples import STRICT, Decoding, unknown_range

_FILES_SAMPLED = 32
_BRIGHT_SHARE = 1 / 4  # of a full-range set; a stray bright file must not vouch for the rest


class _Range(NamedTuple):
    brightest: float
    path: Path
    number_type: str
    is_full: bool


def with_decoding(dataset: Dataset, decoding: Decoding) -> Dataset:
    """Tell every record how to read its file. Ground images and tiles are judged apart."""
    ground = _judged([query.path for query in dataset.queries], decoding)
    aerial = _judged([tile.path for tile in dataset.gallery if not tile.cut], decoding)
    return replace(
        dataset,
        queries=_told(dataset.queries, ground),
        gallery=_told(dataset.gallery, aerial),
        protocol={**dataset.protocol, **decoding.arguments},
    )


def _told(records: Sequence[Record], decoding: Decoding) -> Sequence[Record]:
    return records if decoding == STRICT else [r._replace(decoding=decoding) for r in records]


def _judged(paths: Sequence[Path], decoding: Decoding) -> Decoding:
    """Judge by a sample. Where that has no deep file, any that turns up is judged on its own."""
    sample = fixed_sample(paths, _FILES_SAMPLED)
    if decoding.bit_depth:
        _check_fractions(sample, decoding.bit_depth)
        return decoding
    ranges: list[_Range] = []
    for found in _ranges(sample):
        ranges.append(found)
        if sum(each.is_full for each in ranges) >= _BRIGHT_SHARE * len(sample):
            break
    narrow = [each for each in ranges if not each.is_full]
    if len(narrow) > (1 - _BRIGHT_SHARE) * len(ranges):
        widest = max(narrow)
        raise unknown_range(widest.path, widest.number_type, widest.brightest)
    return decoding._replace(full_range=bool(ranges))


def _check_fractions(sample: Sequence[Path], bit_depth: int) -> None:
    """Values from 0 to 1 fit within any depth, and would be read as black."""
    fractions = None
    for found in _ranges(sample if bit_depth > 1 else ()):
        if found.brightest > 1:
            return
        fractions = found.path
    if fractions:
        raise DataError(
            f"The values of {fractions} and the files beside it end at 1, so bit_depth={bit_depth} "
            "would make them black. Give bit_depth=1, which reads 0 to 1."
        )


def _ranges(paths: Sequence[Path]) -> Iterator[_Range]:
    """Measure the files that have more than 8 bits. A black placeholder says nothing of the set."""
    for path in paths:
        with suppress(DataError):  # a damaged file fails by name, if the run needs it
            if may_be_deep(path):
                samples = decode_samples(read_bytes(path), path)
                number_type = samples.values.dtype.name
                if number_type != "uint8" and (brightest := samples.brightest) > 0:
                    yield _Range(brightest, path, number_type, samples.has_evident_range)
