"""Finding users' code by name, and reporting what it raises."""

import importlib
import importlib.util
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import iter_modules
from types import ModuleType
from typing import Any

from pytest_cvgl.errors import CvglError, OptionError, unknown_name
from pytest_cvgl.storage import digest

_FRAMES_SHOWN = 6

_OURS = ("pytest_cvgl", "pytest_cvgl_examples")


def registered(kind: str) -> dict[str, str]:
    """The `module:attr` behind each name in the entry-point group for that kind of thing.

    If a user's package has a name that one of our releases adds later, theirs keeps it.
    """
    points = entry_points(group=f"pytest_cvgl.{kind}s")
    ours_first = sorted(points, key=lambda point: point.module.partition(".")[0] not in _OURS)
    return {point.name: point.value for point in ours_first}


def find(kind: str, name: str, known: Mapping[str, str]) -> Any:
    """The object that a known name, `module:attr` or `file.py:attr` stands for."""
    source, colon, attribute = known.get(name, name).rpartition(":")
    if not (colon and source and attribute):
        hint = f"Known: {', '.join(sorted(known))}. Your own is module:attr or file.py:attr."
        raise unknown_name(kind, name, known, hint)
    found: Any = import_file(Path(source)) if source.endswith(".py") else _import_module(source)
    for part in attribute.split("."):
        if not hasattr(found, part):
            public = [name for name in dir(found) if not name.startswith("_")]
            raise unknown_name(kind, part, public, f"{source} does not define it.")
        found = getattr(found, part)
    return found


def source_file_hash(path: Path) -> str:
    return digest(path.read_bytes().replace(b"\r\n", b"\n"))


def _import_module(name: str) -> ModuleType:
    _search_too(Path.cwd())  # `pytest`, unlike `python -m pytest`, leaves it out
    package = name.partition(".")[0]
    if not package or (package not in sys.modules and not importlib.util.find_spec(package)):
        installed = [module.name for module in iter_modules()]
        raise unknown_name("module", package, installed, "Install it, or write path/file.py:attr.")
    with blaming(f"Importing {name}", OptionError):
        return importlib.import_module(name)


def import_file(path: Path) -> ModuleType:
    if not path.is_file():
        beside = [str(path.with_name(other.name)) for other in path.parent.glob("*.py")]
        raise unknown_name("file", str(path), beside, f"Paths start from {Path.cwd()}.")
    path = path.resolve()
    _search_too(path.parent)  # so that it can import its neighbours, as a script can
    name = f"{path.stem}_{digest(path)[:8]}"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    with blaming(f"Importing {path.name}", OptionError):
        # Cached bytecode would hide an edit that keeps the file's size and its time to the second.
        exec(compile(path.read_bytes(), path, "exec", dont_inherit=True), vars(module))
    return module


def _search_too(folder: Path) -> None:
    if str(folder) not in sys.path:
        sys.path.append(str(folder))


@contextmanager
def blaming(
    action: str, error_type: type[CvglError], unless: type[BaseException] = GeneratorExit
) -> Iterator[None]:
    """Turn whatever users' code raises into a short error that shows their frames.

    That includes `sys.exit` and `pytest.skip`, either of which could leave a run green.
    """
    try:
        yield
    except (KeyboardInterrupt, unless):
        raise
    except BaseException as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if _is_users(frame)]
        # The first frame is the adapter's own, however deep the error lies.
        shown = frames[:1] + frames[1:][1 - _FRAMES_SHOWN :]
        lines = [*traceback.format_list(shown), *traceback.format_exception_only(error)]
        raise error_type(f"{action} raised an exception:\n{''.join(lines).rstrip()}") from error


def _is_users(frame: traceback.FrameSummary) -> bool:
    path = Path(frame.filename)
    return not (
        frame.filename.startswith("<frozen")
        or path.is_relative_to(Path(__file__).parent)
        or path.name == "contextlib.py"
        or path.parent.name == "importlib"
        or path.match("torch/nn/modules/module.py")
    )
