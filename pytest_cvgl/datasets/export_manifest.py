"""The record that `cvgl export` leaves in its folder."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_cvgl.errors import DataError
from pytest_cvgl.storage import write_whole

FILE = "cvgl-export.json"
FORMAT = 1
_LATER_FIELDS = ("data_arguments", "probe_sketches", "generated_as")


@dataclass(frozen=True)
class Manifest:
    dataset: str
    seed: int
    pixel_source: dict[str, Any]
    probe_pixels: dict[str, str]
    subsets: list[str]  # that were begun; a reader looks for each file that it needs
    # By query: its `file`, the clean one's `source_bytes`, and in a mixed set its `subset`.
    images: dict[str, dict[str, Any]]
    data_arguments: dict[str, str] = field(default_factory=dict)  # see `Dataset.pixel_arguments`
    probe_sketches: dict[str, Any] = field(default_factory=dict)
    generated_as: str = ""

    def other_sources(self, sizes: Mapping[str, int], generated_as: str) -> list[str]:
        """Given the size of each query's clean file, the queries that were not exported from it."""
        if self.generated_as and generated_as:
            return [] if self.generated_as == generated_as else list(sizes)
        exported = {key: image["source_bytes"] for key, image in self.images.items()}
        return [key for key, size in sizes.items() if exported.get(key) != size]

    @property
    def is_mixed(self) -> bool:
        return self.subsets == ["mixed"]

    def write(self, folder: Path, staging: Path) -> None:
        fields = {"format": FORMAT, **vars(self)}
        for name in _LATER_FIELDS:
            if not fields[name]:  # so that earlier releases can still read the export
                del fields[name]
        text = json.dumps(fields, indent=1)
        write_whole(folder / FILE, text.encode(), staging)


def differing_arguments(these: Mapping[str, str], those: Mapping[str, str]) -> list[str]:
    """The data arguments that would give other images. `damaged` changes no sound file's."""
    names = {**these, **those}
    return [name for name in names if name != "damaged" and these.get(name) != those.get(name)]


def read_manifest(folder: Path) -> Manifest | None:
    if not (folder / FILE).is_file():
        return None
    try:
        fields = json.loads((folder / FILE).read_bytes())
        if fields.pop("format") > FORMAT:
            raise DataError(f"A later pytest-cvgl wrote {folder / FILE}. Upgrade to read it.")
        return Manifest(**fields)
    except (OSError, ValueError, LookupError, TypeError, AttributeError) as error:
        raise DataError(f"{folder / FILE} is damaged. Restore it, or export again.") from error
