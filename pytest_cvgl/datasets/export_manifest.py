"""The record that `cvgl export` leaves in its folder."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_cvgl.errors import DataError
from pytest_cvgl.storage import write_whole

FILE = "cvgl-export.json"
FORMAT = 1


@dataclass(frozen=True)
class Manifest:
    dataset: str
    seed: int
    pixel_source: dict[str, Any]
    probe_pixels: dict[str, str]
    subsets: list[str]  # that were begun; a reader looks for each file that it needs
    # By query: its `file`, the clean one's `source_bytes`, and in a mixed set its `subset`.
    images: dict[str, dict[str, Any]]
    data_arguments: dict[str, str] = field(default_factory=dict)  # `bit_depth` and `damaged`

    @property
    def is_mixed(self) -> bool:
        return self.subsets == ["mixed"]

    def write(self, folder: Path, staging: Path) -> None:
        fields = {"format": FORMAT, **vars(self)}
        if not self.data_arguments:  # so that earlier releases can still read the export
            del fields["data_arguments"]
        text = json.dumps(fields, indent=1)
        write_whole(folder / FILE, text.encode(), staging)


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
