"""Reading a page's pictures back, so that writing it again without the dataset keeps them."""

import base64
import html
import re
from pathlib import Path

from pytest_cvgl.results.examples import Example
from pytest_cvgl.results.table import Results
from pytest_cvgl.storage import digest

_PICTURE = re.compile(
    r'<img data-example="(\w+) (\S+) (\d+)" alt="([^"]*)" src="data:image/jpeg;base64,([\w+/=]*)"'
)


def stamp_of(results: Results) -> str:
    """A hash of all that decides which queries are pictured, and how."""
    columns = (
        results.column(task, subset, results.sources[task][0]).tobytes()
        for task in results.tasks
        for subset in results.scored(task)
    )
    about = results.provenance
    baseline = results.baseline and results.baseline.origin.hash
    return digest(results.truth.ids, about["seed"], about["dataset_protocol"], baseline, *columns)


def pictures_in(folder: Path, results: Results) -> list[Example] | None:
    """The pictures of the folder's page, or None if it has some that are not of these results."""
    file = folder / "report.html"
    page = file.read_text("utf-8", "replace") if file.exists() else ""
    if f'content="{stamp_of(results)}"' not in page:
        return None if 'src="data:image/jpeg' in page else []
    examples: dict[tuple[str, str, int], dict[str, bytes]] = {}
    for task, subset, position, label, data in _PICTURE.findall(page):
        pictures = examples.setdefault((task, subset, int(position)), {})
        pictures[html.unescape(label)] = base64.b64decode(data)
    return [Example(*key, pictures) for key, pictures in examples.items()]
