"""`Options`: the settings of a run, the same for pytest, the `cvgl` command and Python.

Every pytest run imports this module, so it must stay light.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pytest_cvgl.errors import OptionError, unknown_name

DEFAULT_BATCH_SIZE = 32
VIEWS = {"ground": ("ground",), "aerial": ("aerial",), "both": ("ground", "aerial")}
SWITCH = ""  # the metavar of an option that takes no value


class Option(NamedTuple):
    """How one setting is spelled on pytest's command line and in its ini file."""

    name: str
    metavar: str
    help: str
    repeatable: bool = False

    @property
    def flag(self) -> str:
        return "--cvgl-" + self.name.replace("_", "-")

    @property
    def key(self) -> str:
        return f"cvgl_{self.name}s" if self.repeatable else f"cvgl_{self.name}"


OPTIONS = {
    option.name: option
    for option in (
        Option("data", "NAME[=PATH]", "score on this dataset, such as demo or cvusa=/data/CVUSA"),
        Option("model_arg", "KEY=VALUE", "pass an argument to the adapter's constructor", True),
        Option(
            "data_arg", "KEY=VALUE", "pass an argument to the dataset, as in cities=Chicago", True
        ),
        Option(
            "subsets",
            "LIST",
            "score these subsets, as in fog-3,noise or mixed or file.py:attr (default: all 80)",
        ),
        Option(
            "tasks",
            "LIST",
            "score any of retrieval, localization and end_to_end (default: the first two)",
        ),
        Option("view", "VIEW", "corrupt these images: ground, aerial or both (default: ground)"),
        Option("queries", "N", "score a seeded sample of N queries against the whole gallery"),
        Option(
            "gallery",
            "N",
            "keep only N tiles, including the queries' true tiles, for a quick check",
        ),
        Option("seed", "N", "seed the sample and the corruptions with N (default: 0)"),
        Option(
            "device",
            "DEVICE",
            "run the model on this torch device (default: cuda if there is a GPU)",
        ),
        Option("batch_size", "N", "give the model N images in each call (default: 32)"),
        Option(
            "loaders",
            "N",
            "load images in N processes, or in the main one if N is 0 (default: one for each core)",
        ),
        Option(
            "gate", "GATE", "fail unless this limit is met, as in 'clean: recall@1 >= 0.9'", True
        ),
        Option("report", "DIR", "write results.json and the reports to this folder"),
        Option(
            "label", "TEXT", "name the run in reports, which average the runs that share a name"
        ),
        Option("no_pictures", SWITCH, "leave the dataset's images out of report.html"),
        Option("baseline", "FILE", "fail if the model is worse than in this earlier results.json"),
        Option("early_stop", SWITCH, "stop scoring a subset once its gates are decided"),
        Option("resume", SWITCH, "reuse the work that an identical earlier run finished"),
        Option("shard", "I/N", "score only part I of N, and join the parts later with cvgl merge"),
    )
}


class Given(NamedTuple):
    """A value as it was typed. One from an ini file has the folder that its paths start from."""

    text: str
    folder: Path | None = None

    @property
    def path(self) -> Path:
        return ((self.folder or Path()) / Path(self.text).expanduser()).absolute()

    def split(self) -> tuple[str, "Given"]:
        """The two sides of `KEY=VALUE`."""
        key, _, value = self.text.partition("=")
        return key.strip(), Given(value.strip(), self.folder)


@dataclass(frozen=True)
class Options:
    """The typed settings of one run. `evaluate` builds them, and other callers `parse` them."""

    data: str | None = None
    data_path: Path | None = None
    data_arguments: Mapping[str, Given] = field(default_factory=dict)
    model_arguments: Mapping[str, Given] = field(default_factory=dict)
    subsets: Any = None  # words or functions, as `corruptions.own.choose` takes them
    tasks: str | Sequence[str] | None = None
    view: str = "ground"
    queries: int | None = None
    gallery: int | None = None
    seed: int = 0
    device: str | None = None
    batch_size: int = DEFAULT_BATCH_SIZE
    loaders: int | None = None
    gates: tuple[str, ...] = ()
    report: Path | None = None
    label: str | None = None
    pictures: bool = True
    baseline: Path | None = None
    early_stop: bool = False
    resume: bool = False
    shard: str | None = None

    def __post_init__(self) -> None:
        limits = {
            "number of queries": (self.queries, 1),
            "size of the gallery": (self.gallery, 2),
            "batch size": (self.batch_size, 1),
            "number of loaders": (self.loaders, 0),
        }
        for name, (value, least) in limits.items():
            if value is not None and value < least:
                raise OptionError(f"The {name} must be at least {least}, not {value}.")
        if self.view not in VIEWS:
            raise unknown_name("view", self.view, VIEWS)
        if self.early_stop and self.shard:
            raise OptionError(
                "A shard has only some of the subsets, so it cannot know when a mean is decided. "
                "Drop --cvgl-early-stop."
            )
        if self.shard and not self.report:
            raise OptionError("A shard's results must be saved for cvgl merge. Add --cvgl-report.")

    @classmethod
    def parse(cls, given: Mapping[str, Sequence[Given]]) -> "Options":
        """Read each option's values, which go from the weakest source to the strongest."""
        last = {name: values[-1] for name, values in given.items() if values}
        for name, value in last.items():
            if not (value.text.strip() or OPTIONS[name].repeatable):
                raise OptionError(f"{OPTIONS[name].flag} is empty. Give it a value, or drop it.")
        fields: dict[str, Any] = {
            **{
                name: last[name].text
                for name in last.keys() & {"device", "shard", "tasks", "view", "label"}
            },
            **{name: last[name].path for name in last.keys() & {"report", "baseline"}},
            **{name: last[name].text == "True" for name in last.keys() & {"early_stop", "resume"}},
            **{
                name: _whole_number(name, last[name].text)
                for name in last.keys() & {"queries", "gallery", "seed", "batch_size", "loaders"}
            },
        }
        data, path = last.get("data", Given("")).split()
        return cls(
            data=data or None,
            data_path=path.path if path.text else None,
            data_arguments=_arguments("data_arg", given),
            model_arguments=_arguments("model_arg", given),
            subsets=_subset_words(last["subsets"]) if "subsets" in last else None,
            gates=tuple(gate.text for gate in given.get("gate", ())),
            pictures=last.get("no_pictures", Given("")).text != "True",
            **fields,
        )


def _whole_number(name: str, text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise OptionError(f"{OPTIONS[name].flag} takes a whole number, not {text!r}.") from None


def _arguments(name: str, given: Mapping[str, Sequence[Given]]) -> dict[str, Given]:
    for value in given.get(name, ()):
        if "=" not in value.text:
            raise OptionError(f"{OPTIONS[name].flag} takes KEY=VALUE, not {value.text!r}.")
    return dict(value.split() for value in given.get(name, ()))


def _subset_words(given: Given) -> list[str]:
    words = []
    for word in filter(None, map(str.strip, given.text.split(","))):
        file, _, rest = word.rpartition(":")
        is_relative = given.folder and file.endswith(".py")
        words.append(f"{Given(file, given.folder).path}:{rest}" if is_relative else word)
    return words
