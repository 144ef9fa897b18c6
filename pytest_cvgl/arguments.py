"""`KEY=VALUE` arguments, converted by the annotations of the function that takes them."""

import inspect
import json
import os
import sys
import types
import typing
from collections import abc
from collections.abc import Callable, Iterator, Mapping, Sequence
from enum import Enum
from functools import partial
from numbers import Number
from pathlib import Path, PurePath
from typing import Any, Literal, NewType, Union, cast

from pytest_cvgl.errors import OptionError, unknown_name
from pytest_cvgl.lfs import refuse_lfs_pointer
from pytest_cvgl.options import Given

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)
_UNIONS = (Union, types.UnionType)
_SEQUENCES = (list, tuple, Sequence, abc.MutableSequence, abc.Collection, abc.Iterable)
_MAPPINGS = (dict, Mapping, abc.MutableMapping)
_Plain = int | float | str  # an item of a list that does not state its type


def bind_arguments(
    function: Callable[..., Any], given: Mapping[str, Any], kind: str, supplied: Sequence[str] = ()
) -> dict[str, Any]:
    """Check `given` against the parameters that are not `supplied`, and convert its strings."""
    everything = inspect.signature(function).parameters.values()
    keywords = [parameter for parameter in everything if parameter.kind is parameter.VAR_KEYWORD]
    parameters = {
        parameter.name: parameter
        for parameter in everything
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and parameter.name not in supplied
    }
    for name in given:
        if name not in parameters and not keywords:
            raise unknown_name(f"{kind} argument", name, parameters)
    for name, parameter in parameters.items():
        if name not in given and parameter.default is parameter.empty:
            raise OptionError(f"The {kind} needs {name}: add --cvgl-{kind}-arg {name}=VALUE.")

    bound = dict(given)
    for name, value in given.items():
        if isinstance(value, str | Given):
            text, folder = value if isinstance(value, Given) else (value, None)
            parameter = parameters.get(name) or keywords[0]
            try:
                bound[name] = _starting_from(
                    folder, _convert(text, _annotation(function, parameter))
                )
            except (ValueError, TypeError) as error:
                raise OptionError(f"The {kind} argument {name}={text}: {error}.") from None
        for path in _possible_paths(bound[name]):
            refuse_lfs_pointer(path, OptionError)
    return bound


def _starting_from(folder: Path | None, value: Any) -> Any:
    """Resolve the paths in a value from an ini file, which start from that file's folder."""
    if folder and type(value) in (list, tuple):
        return type(value)(_starting_from(folder, item) for item in value)
    if folder and isinstance(value, Path):
        return folder / value
    # Weights are often annotated `str`, so the name of a file there is meant as a path too.
    if folder and type(value) is str and os.path.isfile(folder / value):  # noqa: PTH113
        return str(folder / value)
    return value


def _possible_paths(value: object) -> Iterator[str | Path]:
    if isinstance(value, str | Path):
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _possible_paths(item)


def _annotation(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    if annotation is parameter.empty:
        return _type_of(parameter.default)
    # One at a time, since other annotations may name types imported only for type checking.
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    source = inspect.unwrap(function.func if isinstance(function, partial) else function)
    namespace = getattr(source, "__globals__", {})
    try:
        return typing.get_type_hints(holder, namespace)["value"]
    except (NameError, AttributeError, SyntaxError) as error:
        raise ValueError(
            f"cannot evaluate the annotation of {parameter} ({error}). Import that type at run "
            "time, or annotate the parameter as str"
        ) from None


def _type_of(default: object) -> Any:
    """The annotation that a default stands for. In a list, one number allows any number."""
    if default is None or default is inspect.Parameter.empty:
        return str
    if isinstance(default, list | tuple) and type(default) in (list, tuple) and default:
        kinds = [_Plain if type(item) in (int, float) else _type_of(item) for item in default]
        if kinds.count(kinds[0]) < len(kinds):
            return types.GenericAlias(tuple, tuple(kinds)) if type(default) is tuple else list
        return types.GenericAlias(type(default), (kinds[0], ...))
    return type(default)


def _convert(text: str, annotation: Any) -> Any:
    """Convert to the types listed here alone. Most other classes accept text, and misread it."""
    origin, parts = _taken_apart(annotation)
    if origin in _UNIONS:
        is_none = type(None) in parts and text.lower() == "none"
        return None if is_none else _first_that_fits(_convert, text, parts)
    if origin is Literal:
        return _choose(text, {str(part): part for part in parts})
    if origin is bool:
        return _choose(text.lower(), _BOOLEANS)
    if origin in _SEQUENCES:
        return _convert_list(text, annotation)
    if origin in _MAPPINGS:
        return _from_json(_parse_json(text), annotation)
    if origin in (str, Any, object):
        return text
    if isinstance(origin, type):
        return _convert_to_class(text, origin)
    raise _unsupported(annotation)


def _convert_to_class(text: str, kind: type[Any]) -> Any:
    name = f"{kind.__module__}.{kind.__name__}"  # so that torch need not be imported
    if issubclass(kind, PurePath) or kind is os.PathLike:
        return Path(text).expanduser()
    if issubclass(kind, Enum):
        return _choose(text, {str(member.value): member for member in kind} | {**kind.__members__})
    if name == "torch.dtype":
        dtypes = {key: x for key, x in vars(sys.modules["torch"]).items() if type(x) is kind}
        return _choose(text.removeprefix("torch."), dtypes)
    if not (issubclass(kind, Number | str) or name in ("torch.device", "numpy.dtype")):
        raise _unsupported(kind)
    try:
        return cast(Callable[[str], Any], kind)(text)
    except (ValueError, TypeError, RuntimeError, ArithmeticError):
        raise ValueError(f"expected {kind.__name__}") from None


def _convert_list(text: str, annotation: Any) -> Any:
    """Read `140,768`, perhaps in brackets. A list with quotes or nesting must be JSON."""
    inner = text[1:-1] if text[:1] + text[-1:] in ("()", "[]") else text
    items = [item.strip() for item in inner.split(",") if item.strip()]
    if any(item[0] in "\"'([{" for item in items):
        return _from_json(_parse_json(f"[{inner}]"), annotation)
    return _sequence(_convert_item, items, annotation)


def _convert_item(text: str, annotation: Any) -> Any:
    if _taken_apart(annotation)[0] in _SEQUENCES:
        raise ValueError("expected a list of lists, such as [[1,2],[3,4]]")
    return _convert(text, annotation)


def _sequence(convert: Callable[[Any, Any], Any], items: list[Any], annotation: Any) -> Any:
    origin, parts = _taken_apart(annotation)
    is_fixed = origin is tuple and parts and ... not in parts
    unstated = Any if convert is _from_json else _Plain
    kinds = parts if is_fixed else (parts[:1] or (unstated,)) * len(items)
    if len(kinds) != len(items):
        raise ValueError(f"expected {len(kinds)} values separated by commas")
    return (list if origin in (list, abc.MutableSequence) else tuple)(map(convert, items, kinds))


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        raise ValueError('expected JSON, such as {"size": 256} or [[1, 2], ["a", "b"]]') from None


def _from_json(value: Any, annotation: Any) -> Any:
    origin, parts = _taken_apart(annotation)
    if origin in (Any, object) or (value is None and type(None) in parts):
        return value
    if origin in _UNIONS:
        return _first_that_fits(
            _from_json, value, sorted(parts, key=lambda p: p is not type(value))
        )
    if origin in _MAPPINGS and isinstance(value, dict):
        keys, values = parts or (Any, Any)
        return {_convert(key, keys): _from_json(item, values) for key, item in value.items()}
    if origin in _SEQUENCES and isinstance(value, list):
        return _sequence(_from_json, value, annotation)
    is_single = isinstance(value, str | int | float) and origin not in _MAPPINGS + _SEQUENCES
    if not is_single:
        raise ValueError(f"{json.dumps(value)} cannot be read as {_name_of(annotation)}")
    return _convert(str(value), annotation)


def _taken_apart(annotation: Any) -> tuple[Any, tuple[Any, ...]]:
    if isinstance(annotation, NewType):
        return _taken_apart(annotation.__supertype__)
    if type(annotation).__name__ == "TypeAliasType":  # the `type` statement of Python 3.12
        return _taken_apart(annotation.__value__)
    return typing.get_origin(annotation) or annotation, typing.get_args(annotation)


def _first_that_fits(convert: Callable[[Any, Any], Any], value: Any, kinds: Sequence[Any]) -> Any:
    reasons = []
    for kind in kinds:
        if kind is not type(None):
            try:
                return convert(value, kind)
            except ValueError as error:
                reasons.append(str(error))
    raise ValueError(", or ".join(reasons))


def _choose(text: str, choices: Mapping[str, Any]) -> Any:
    if text not in choices:
        raise ValueError(f"expected one of {', '.join(choices)}")
    return choices[text]


def _unsupported(annotation: Any) -> ValueError:
    return ValueError(
        f"text cannot be converted to {_name_of(annotation)}. Take a Path, str, number or list "
        "instead, and build the value from that in your own code"
    )


def _name_of(annotation: Any) -> str:
    return annotation.__name__ if isinstance(annotation, type) else str(annotation)
