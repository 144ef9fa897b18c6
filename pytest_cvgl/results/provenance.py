"""`Provenance`: the record of what was scored and how, and what must match between two runs."""

from collections.abc import Mapping
from enum import Flag, auto
from functools import cache
from typing import Annotated, Any, NamedTuple, TypedDict, get_type_hints

from pytest_cvgl.results.sketches import PixelSketch, differ_by_rounding_only


class Match(Flag):
    """The occasions on which two runs are compared."""

    BASELINE = auto()  # a run and its baseline
    FROST = auto()  # the same, if the run includes frost
    MERGE = auto()  # the shards of a run
    WORKERS = auto()  # the processes of a run
    RESUME = auto()  # a run and saved work


_ONE_RUN = Match.MERGE | Match.RESUME
_BENCHMARK = _ONE_RUN | Match.BASELINE
_MODEL = _ONE_RUN | Match.WORKERS
_NEVER = Match(0)
_OF_FILES = ("gallery_files", "gallery_content")
# The source hash of `lens_occlusion` and the other extra corruptions that release 0.1.0 came with.
_RELEASED_EXTRAS = "3bdeb6a194e51c47b22ef15823919f86"


class Provenance(TypedDict, total=False):
    """Each field has its name for messages, and the occasions on which it must match.

    A run starts with the fields that its options decide. It adds the model's fields when it has
    built the model, and the gallery's when it has read the tiles. Results from an earlier release
    may lack any later field, so a field is compared only where both runs have it.
    """

    label: Annotated[str, "label", _NEVER]
    date: Annotated[str, "date", _NEVER]
    commit: Annotated[str, "git commit", _NEVER]
    model: Annotated[str, "model", _ONE_RUN]
    model_arguments: Annotated[dict[str, str], "model's arguments", _ONE_RUN]
    tasks: Annotated[list[str], "tasks", _ONE_RUN]
    unscored_tasks: Annotated[list[str], "model's roles", _ONE_RUN]
    dataset: Annotated[str, "dataset", _BENCHMARK]
    data_options: Annotated[list[str], "data options", _NEVER]  # for the command `cvgl show`
    split: Annotated[str, "split", _BENCHMARK]
    synthetic: Annotated[bool, "synthetic", _BENCHMARK]
    generated_as: Annotated[str, "generated data", _BENCHMARK]  # see `Dataset.generated_as`
    dataset_protocol: Annotated[dict[str, str], "dataset protocol", _BENCHMARK]
    dataset_queries: Annotated[int, "size of the split", _ONE_RUN]
    official_queries: Annotated[int | None, "official size of the split", _ONE_RUN]
    partial: Annotated[bool, "completeness of the files", _ONE_RUN]
    skipped_files: Annotated[int, "number of missing files", _ONE_RUN]
    queries: Annotated[int, "number of queries", _ONE_RUN]
    seed: Annotated[int, "seed", _BENCHMARK]
    mixed_order: Annotated[list[str], "order of mixed", _ONE_RUN]
    batch_size: Annotated[int, "batch size", _ONE_RUN]
    view: Annotated[str, "corrupted view", _BENCHMARK]  # in the protocol too, unless "ground"
    one_percent: Annotated[int, "K of recall@1%", _BENCHMARK]
    corrupts_tiles: Annotated[bool, "corruption of the tiles", _ONE_RUN]
    gallery_size: Annotated[int, "gallery size", _BENCHMARK]
    gallery_files: Annotated[str, "gallery's names and file sizes", _BENCHMARK | Match.WORKERS]
    gallery_labels: Annotated[str, "tiles' metres per pixel or places", _BENCHMARK]
    protocol_version: Annotated[int, "corruption protocol version", _BENCHMARK]
    corruptions: Annotated[str, "source of corrupted images", _BENCHMARK]
    frost: Annotated[str, "source of frost", _ONE_RUN | Match.FROST]
    frost_content: Annotated[str, "frost photographs", _ONE_RUN | Match.FROST]
    own_corruptions: Annotated[dict[str, str], "source of your corruptions", _ONE_RUN]
    own_origins: Annotated[dict[str, str], "files of your corruptions", _NEVER]
    versions: Annotated[dict[str, str], "library versions", Match.RESUME]
    shard: Annotated[list[int], "shard", _NEVER]

    weights: Annotated[str, "weights", _MODEL]
    configuration: Annotated[str, "model's configuration files", _MODEL]
    adapter_source: Annotated[str, "adapter's source", _MODEL]
    parameters: Annotated[int, "number of parameters", _NEVER]
    device: Annotated[str, "device", Match.RESUME]
    batch_dependent: Annotated[bool, "dependence on the batch", _MODEL]
    pose: Annotated[list[str], "fields of the model's Pose", Match.MERGE | Match.WORKERS]
    draws_random_numbers: Annotated[bool, "use of random numbers", _NEVER]
    probe_pixels: Annotated[dict[str, str], "corrupted pixels", _NEVER]  # see `changed_pixels`
    probe_sketches: Annotated[dict[str, PixelSketch], "sketches of corrupted pixels", _NEVER]

    gallery_content: Annotated[str, "gallery's files", Match.BASELINE | Match.MERGE | Match.WORKERS]
    descriptor_size: Annotated[int, "size of a descriptor", _NEVER]
    identical_tiles: Annotated[int, "number of identical tiles", _NEVER]
    rival_queries: Annotated[int, "number of queries in the guessing test", _NEVER]
    lone_queries: Annotated[int, "number of queries whose tile has no copy", _NEVER]


class Difference(NamedTuple):
    name: str
    first: Any
    second: Any


def has_narrowed_gallery(protocol: Mapping[str, str]) -> bool:
    """Whether a dataset's protocol keeps only some of the tiles, as `--cvgl-gallery` does."""
    return "gallery" in protocol


def must_match(provenance: Mapping[str, Any], occasion: Match) -> dict[str, Any]:
    """The values that must match on this occasion, by their names for messages."""
    # A generated file's bytes depend on the processor, so `generated_as` stands for them.
    ignored = _OF_FILES if "generated_as" in provenance else ()
    return {
        name: provenance[key]
        for key, (name, occasions) in _fields().items()
        if occasions & occasion and key in provenance and key not in ignored
    }


def differences(first: Provenance, second: Provenance, occasion: Match) -> list[Difference]:
    these, those = must_match(first, occasion), must_match(second, occasion)
    return [
        Difference(name, value, those[name])
        for name, value in these.items()
        if those.get(name, value) != value
    ]


def changed_pixels(first: Provenance, second: Provenance) -> list[str]:
    """The corruptions that made other pixels of the probe image in the two runs.

    One of ours may do so after an upgrade of OpenCV. A user's own has been edited, since a
    difference of rounding is excused wherever both runs have a sketch.
    """
    these, those = (provenance.get("probe_pixels", {}) for provenance in (first, second))
    ours, theirs = (provenance.get("probe_sketches", {}) for provenance in (first, second))
    return [
        name
        for name, pixels in those.items()
        if these.get(name, pixels) != pixels
        and not (name in ours.keys() & theirs and differ_by_rounding_only(ours[name], theirs[name]))
    ]


def edited_corruptions(first: Provenance, second: Provenance) -> list[str]:
    """The corruptions outside the 80 whose pixels changed by more than rounding, or may have.

    Release 0.1.0 recorded no sketches, so any change from its pixels counts. The extra corruptions
    that came with it are an exception. While their source file is the same, no user has edited
    them, so they are treated as the 80 are.
    """
    runs = first, second

    def is_excused(name: str) -> bool:
        sources = {run.get("own_corruptions", {}).get(name) for run in runs}
        has_sketches = all(name in run.get("probe_sketches", {}) for run in runs)
        return sources == {_RELEASED_EXTRAS} and not has_sketches

    own = second.get("own_corruptions", {})
    return [name for name in changed_pixels(first, second) if name in own and not is_excused(name)]


@cache
def _fields() -> dict[str, tuple[str, Match]]:
    hints = get_type_hints(Provenance, include_extras=True)
    return {key: hint.__metadata__ for key, hint in hints.items()}
