"""The names of the corrupted subsets, and the words that select several of them."""

from collections.abc import Iterable
from typing import NamedTuple

from pytest_cvgl.errors import OptionError, unknown_name

CATEGORIES = {
    "weather": ("snow", "frost", "fog", "brightness", "spatter"),
    "blur": ("defocus_blur", "glass_blur", "motion_blur", "zoom_blur"),
    "noise": ("gaussian_noise", "shot_noise", "impulse_noise", "speckle_noise"),
    "digital": ("contrast", "pixelate", "jpeg_compression"),
}
BENCHMARK_CORRUPTIONS = tuple(name for names in CATEGORIES.values() for name in names)
EXTRA_CORRUPTIONS = ("glass_blur_full",)
SEVERITIES = (1, 2, 3, 4, 5)


class Subset(NamedTuple):
    """One corruption at one severity. `clean` and `mixed` have severity 0."""

    corruption: str
    severity: int = 0

    def __str__(self) -> str:
        return f"{self.corruption}-{self.severity}" if self.severity else self.corruption


def _subsets_of(corruptions: Iterable[str]) -> tuple[Subset, ...]:
    return tuple(Subset(name, severity) for name in corruptions for severity in SEVERITIES)


CLEAN = Subset("clean")
MIXED = Subset("mixed")
BENCHMARK = _subsets_of(BENCHMARK_CORRUPTIONS)
EVERY_SUBSET = (CLEAN, *BENCHMARK, *_subsets_of(EXTRA_CORRUPTIONS), MIXED)

SELECTORS: dict[str, tuple[Subset, ...]] = {
    **{str(subset): (subset,) for subset in EVERY_SUBSET},
    **{name: _subsets_of([name]) for name in BENCHMARK_CORRUPTIONS + EXTRA_CORRUPTIONS},
    **{category: _subsets_of(names) for category, names in CATEGORIES.items()},
    **{
        f"severity-{level}": tuple(subset for subset in BENCHMARK if subset.severity == level)
        for level in SEVERITIES
    },
    "all": BENCHMARK,
}
SELECTOR_HINT = (
    "Write a subset (fog-3), a corruption (fog), a category (weather, blur, noise, digital), "
    "a severity (severity-5), all, mixed or clean."
)


def select(words: str | Iterable[str | Subset]) -> tuple[Subset, ...]:
    """The subsets that a list such as `fog-3,noise` names, each once, in the paper's order."""
    listed = words.split(",") if isinstance(words, str) else map(str, words)
    chosen: set[Subset] = set()
    for word in filter(None, map(str.strip, listed)):
        if word not in SELECTORS:
            raise unknown_name("subset", word, SELECTORS, SELECTOR_HINT)
        chosen.update(SELECTORS[word])
    if not chosen:
        raise OptionError(f"The list of subsets is empty. {SELECTOR_HINT}")
    return in_order(chosen)


def in_order(subsets: Iterable[Subset]) -> tuple[Subset, ...]:
    return tuple(sorted(set(subsets), key=EVERY_SUBSET.index))


def subset_named(name: str | Subset) -> Subset:
    singles = {str(subset): subset for subset in EVERY_SUBSET}
    if str(name) not in singles:
        raise unknown_name("subset", str(name), singles, "Name one subset, such as fog-3 or clean.")
    return singles[str(name)]


def abbreviate(subsets: Iterable[object], shown: int = 4) -> str:
    """`fog-1, fog-2 and 3 more`, for messages."""
    names = [str(subset) for subset in subsets]
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest
