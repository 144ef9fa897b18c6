"""Index files in, plain records out."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, Literal

from pytest_cvgl.arguments import bind_arguments
from pytest_cvgl.corruptions.frost_textures import photographed_textures
from pytest_cvgl.datasets.export_manifest import read_manifest
from pytest_cvgl.datasets.index_files import SYNTHETIC_MARK
from pytest_cvgl.datasets.presence import Record, with_files_checked
from pytest_cvgl.datasets.published import PublishedSet, folder_of, open_published
from pytest_cvgl.datasets.ranges import with_decoding
from pytest_cvgl.datasets.records import Dataset
from pytest_cvgl.datasets.turning import with_unknown_heading
from pytest_cvgl.errors import CvglError, DataError, OptionError, unknown_name
from pytest_cvgl.images import Decoding
from pytest_cvgl.lookup import blaming, find, registered

# A reader is `(path, split, **its_own_arguments) -> Dataset`; a generated set has no `path`.
READERS = {
    "demo": f"{__name__}.demo:demo",
    "demo-vigor": f"{__name__}.demo:demo_vigor",
    "cvusa": f"{__name__}.cvusa:read",
    "cvact-val": f"{__name__}.cvact:read_val",
    "cvact-test": f"{__name__}.cvact:read_test",
    "vigor-same": f"{__name__}.vigor:read_same_area",
    "vigor-cross": f"{__name__}.vigor:read_cross_area",
    "robotcar": f"{__name__}.robotcar:read",
    "kitti-same": f"{__name__}.kitti:read_same_area",
    "kitti-cross": f"{__name__}.kitti:read_cross_area",
    "university-drone": f"{__name__}.university:read_drone",
    "university-satellite": f"{__name__}.university:read_satellite",
    "csv": f"{__name__}.manifest:read",
}
_SUPPLIED = ("path", "split", "decoding")  # only a reader that opens images asks for `decoding`


@dataclass(frozen=True)
class _CommonArguments:
    """The data arguments that every dataset takes."""

    frost: Path | None = None
    corrupted: Path | None = None
    missing: Literal["fail", "skip"] = "fail"
    bit_depth: int | None = None
    damaged: Literal["fail", "read"] = "fail"
    heading: Literal["known", "unknown"] | None = None
    fov: float | None = None

    def __post_init__(self) -> None:
        if self.fov is not None and not 0 < self.fov <= 360:
            raise OptionError(f"fov={self.fov:g} is not a field of view. Give degrees, up to 360.")
        if self.fov and self.heading == "known":
            raise OptionError(
                "fov= crops a panorama after a random turn, so its heading is unknown. Drop "
                "heading=known, or use the corruption limited_fov, which keeps the heading."
            )
        if self.frost and self.corrupted:
            raise OptionError(
                "The images of corrupted= have their frost already, so frost= would be unused. "
                "Drop one of the two."
            )
        if self.bit_depth not in (None, *range(1, 33)):
            raise OptionError(
                f"bit_depth={self.bit_depth} is not from 1 to 32. Give the number of bits in use, "
                "such as 12 for values up to 4,095."
            )

    @property
    def decoding(self) -> Decoding:
        return Decoding(int(self.bit_depth) if self.bit_depth else None, self.damaged == "read")


def open_dataset(
    name: str, path: str | Path | None = None, split: str = "test", **args: Any
) -> Dataset:
    """Read a dataset's index and check that every file is there.

    `args` are those of `--cvgl-data-arg`: the reader's own, and `frost`, `corrupted`, `missing`,
    `bit_depth`, `damaged`, `heading` and `fov`.
    """
    return open_with_arguments(name, path, split, args)


def open_with_arguments(
    name: str, path: str | Path | None, split: str, args: Mapping[str, Any]
) -> Dataset:
    """Options come this way, since a reader's own argument may be called `name` too."""
    reader = find("dataset", name, READERS | registered("dataset"))
    parameters = inspect.signature(reader).parameters
    own = [key for key in parameters if key not in _SUPPLIED]
    common = [field.name for field in fields(_CommonArguments)]
    for key in args:
        if key not in own + common:
            raise unknown_name("data argument", key, [*own, *common, "split"])
    own_args = {key: args[key] for key in own if key in args}
    common_args = {key: args[key] for key in args if key not in own}
    own_args = bind_arguments(reader, own_args, "data", supplied=_SUPPLIED)
    common_args = bind_arguments(_CommonArguments, common_args, "data")
    choices = _CommonArguments(**common_args)
    options = (
        f"--data={name}={Path(path).expanduser().absolute()}" if path else f"--data={name}",
        *(f"--data-arg={key}={_typed((own_args | common_args)[key])}" for key in args),
    )

    if "decoding" in parameters:
        own_args["decoding"] = choices.decoding
    if "path" in parameters:
        own_args["path"] = _existing(name, path)
    elif path:
        raise OptionError(f"{name} is generated and takes no path. Write --cvgl-data={name}.")
    dataset = _read(name, reader, {"split": split, **own_args})
    marked = "path" in own_args and (own_args["path"] / SYNTHETIC_MARK).exists()
    dataset = replace(dataset, name=name, split=split, synthetic=dataset.synthetic or marked)
    return _finish(replace(dataset, options=options), choices)


def _typed(value: object) -> str:
    """An argument's value as it is written on a command line."""
    if isinstance(value, list | tuple):
        return ",".join(map(_typed, value))
    return str(value.absolute() if isinstance(value, Path) else value)


def _read(name: str, reader: Callable[..., Dataset], arguments: Mapping[str, Any]) -> Dataset:
    with blaming(f"Reading {name}", DataError, unless=CvglError):
        dataset = reader(**arguments)
        if not isinstance(dataset, Dataset):
            raise DataError(f"{name} returned {type(dataset).__name__}. Return a Dataset.")
        return replace(
            dataset, queries=_with_paths(dataset.queries), gallery=_with_paths(dataset.gallery)
        )


def _with_paths(records: Iterable[Record]) -> list[Record]:
    return [r if isinstance(r.path, Path) else r._replace(path=Path(r.path)) for r in records]


def _existing(name: str, path: str | Path | None) -> Path:
    if not path:
        raise OptionError(f"Say where the data is: --cvgl-data={name}=PATH.")
    location = Path(path).expanduser().absolute()
    if not location.exists():
        raise DataError(f"{location} does not exist. Give the path of your copy of {name}.")
    return location


def _finish(dataset: Dataset, choices: _CommonArguments) -> Dataset:
    if choices.heading == "unknown" or choices.fov:
        dataset = with_unknown_heading(dataset, choices.fov or 360)
    dataset = with_files_checked(dataset, skip_missing=choices.missing == "skip")
    dataset = with_decoding(dataset, choices.decoding)
    frost, corrupted = choices.frost, choices.corrupted
    return replace(
        dataset,
        frost=photographed_textures(frost) if frost else None,
        published=_published(corrupted.absolute(), dataset) if corrupted else {},
    )


def _published(root: Path, dataset: Dataset) -> dict[str, PublishedSet]:
    """Open each view's set that the folder holds."""
    if root.is_dir() and (root / root.name).is_dir():  # unpacked into a folder of its own name
        root /= root.name
    views = [view for view in ("ground", "aerial") if read_manifest(folder_of(root, view))]
    return {
        view: open_published(
            folder_of(root, view),
            dataset.records(view),
            dataset.pixel_arguments(view),
            dataset.generated_as,
        )
        for view in views or ["ground"]
    }
