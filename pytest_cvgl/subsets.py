"""The names of the corrupted subsets, and the words that select several of them."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from pytest_cvgl.errors import OptionError, unknown_name
from pytest_cvgl.lookup import registered

CATEGORIES = {
    "weather": ("snow", "frost", "fog", "brightness", "spatter"),
    "blur": ("defocus_blur", "glass_blur", "motion_blur", "zoom_blur"),
    "noise": ("gaussian_noise", "shot_noise", "impulse_noise", "speckle_noise"),
    "digital": ("contrast", "pixelate", "jpeg_compression"),
}
CATEGORY_OF = {name: category for category, names in CATEGORIES.items() for name in names}
BENCHMARK_CORRUPTIONS = tuple(CATEGORY_OF)
EXTRA_CORRUPTIONS = ("glass_blur_full",)
SEVERITIES = (1, 2, 3, 4, 5)


class Subset(NamedTuple):
    """One corruption at one severity, applied to every query: the unit that a run scores.

    A subset is only a name, such as `fog-3`. Its images are made when they are needed, from the
    seed and the clean images. `clean` and `mixed` have severity 0.
    """

    corruption: str
    severity: int = 0

    def __str__(self) -> str:
        return f"{self.corruption}-{self.severity}" if self.severity else self.corruption


class Word(NamedTuple):
    """`[SOURCE:]ATTRIBUTE[-SEVERITY]`, as in `fog`, `fog-3` or `mine.py:flare-3`."""

    source: str
    attribute: str
    severity: int

    @property
    def name(self) -> str:
        return self.attribute.rpartition(".")[2]

    @property
    def subset(self) -> Subset:
        return Subset(self.name, self.severity)


def subsets_of(*corruptions: str) -> tuple[Subset, ...]:
    return tuple(Subset(name, severity) for name in corruptions for severity in SEVERITIES)


def _selectors_of(*corruptions: str) -> dict[str, tuple[Subset, ...]]:
    singles = {str(subset): (subset,) for subset in subsets_of(*corruptions)}
    return {**singles, **{name: subsets_of(name) for name in corruptions}}


CLEAN = Subset("clean")
MIXED = Subset("mixed")
BENCHMARK = subsets_of(*BENCHMARK_CORRUPTIONS)
_ORDER = (CLEAN.corruption, *BENCHMARK_CORRUPTIONS, *EXTRA_CORRUPTIONS)

SELECTORS: dict[str, tuple[Subset, ...]] = {
    **{str(subset): (subset,) for subset in (CLEAN, MIXED)},
    **_selectors_of(*BENCHMARK_CORRUPTIONS, *EXTRA_CORRUPTIONS),
    **{category: subsets_of(*names) for category, names in CATEGORIES.items()},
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
SCOPE_WORDS = ("mean", "selected", "each")
# A gate may start with one of these too.
_OTHER_WORDS = ("severity", "retrieval", "localization", "end_to_end")


def selectors(own: Iterable[str] = ()) -> dict[str, tuple[Subset, ...]]:
    """Every word that selects subsets, including those for `own` and registered corruptions."""
    return _selectors_of(*own, *registered("corruption")) | SELECTORS


def select(words: str | Iterable[str | Subset], own: Iterable[str] = ()) -> tuple[Subset, ...]:
    """The subsets that a list such as `fog-3,noise` names, each once, in the paper's order."""
    chosen: set[Subset] = set()
    for text in split_list(words) if isinstance(words, str) else map(str, words):
        word = split_word(text)
        name = str(word.subset) if word.source else text
        known = SELECTORS if name in SELECTORS else selectors([word.name] if word.source else own)
        if name not in known:
            raise unknown_name("subset", text, known, f"{SELECTOR_HINT} Your own is file.py:attr.")
        chosen.update(known[name])
    if not chosen:
        raise OptionError(f"The list of subsets is empty. {SELECTOR_HINT}")
    return in_order(chosen)


def split_list(words: str) -> list[str]:
    return [word for word in map(str.strip, words.split(",")) if word]


def split_word(text: str) -> Word:
    source, _, rest = text.rpartition(":")
    numbered = re.fullmatch(r"(.+)-(\d)", rest)
    return Word(source, numbered[1], int(numbered[2])) if numbered else Word(source, rest, 0)


def is_built_in(subset: Subset) -> bool:
    return str(subset) in SELECTORS


def check_own_name(name: str) -> None:
    """Refuse a corruption's name that could not be a word of a gate or the name of a folder."""
    if name in (*SELECTORS, *SCOPE_WORDS, *_OTHER_WORDS):
        raise OptionError(f"{name!r} already has a meaning. Give your corruption another name.")
    if not re.fullmatch(r"\w[\w-]*", name) or split_word(name).severity:
        raise OptionError(f"{name!r} cannot name a corruption. Use a function with a plain name.")


def in_order(subsets: Iterable[Subset]) -> tuple[Subset, ...]:
    """Clean, the paper's order, other corruptions by name, and last `mixed`."""

    def place(subset: Subset) -> tuple[bool, int, Subset]:
        name = subset.corruption
        return subset == MIXED, _ORDER.index(name) if name in _ORDER else len(_ORDER), subset

    return tuple(sorted(set(subsets), key=place))


def subset_named(name: str) -> Subset:
    """The inverse of `str`, for names that a run has stored."""
    return split_word(name).subset


def abbreviate(subsets: Iterable[object], shown: int = 4) -> str:
    """`fog-1, fog-2 and 3 more`, for messages."""
    names = [str(subset) for subset in subsets]
    rest = f" and {len(names) - shown:,} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + rest
