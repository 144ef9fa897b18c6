"""`KEY=VALUE` arguments, converted by the annotations of the function that takes them."""

import inspect
import json
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from enum import Enum
from pathlib import Path, PurePath
from typing import Any, Literal, Union

from pytest_cvgl.errors import OptionError, unknown_name

_BOOLEANS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


class IniText(str):
    """A value from an ini file, whose paths start from that file's folder."""

    folder: Path

    def __new__(cls, text: str, folder: Path) -> "IniText":
        self = super().__new__(cls, text)
        self.folder = folder
        return self


def as_path(text: str | Path) -> Path:
    path = Path(text).expanduser()
    return text.folder / path if isinstance(text, IniText) else path


def bind_arguments(
    function: Callable[..., Any], given: Mapping[str, Any], kind: str, supplied: Sequence[str] = ()
) -> dict[str, Any]:
    """Check `given` against the parameters that are not `supplied`, and convert its strings."""
    everything = inspect.signature(function).parameters.values()
    takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in everything)
    parameters = {
        parameter.name: parameter
        for parameter in everything
        if parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and parameter.name not in supplied
    }
    for name in given:
        if name not in parameters and not takes_any:
            raise unknown_name(f"{kind} argument", name, parameters)
    for name, parameter in parameters.items():
        if name not in given and parameter.default is parameter.empty:
            raise OptionError(f"The {kind} needs {name}: add --cvgl-{kind}-arg {name}=VALUE.")

    bound = dict(given)
    for name, value in given.items():
        if isinstance(value, str):
            annotation = _annotation(function, parameters[name]) if name in parameters else str
            try:
                bound[name] = _convert(value, annotation)
            except (ValueError, TypeError) as error:
                raise OptionError(f"The {kind} argument {name}={value}: {error}.") from None
    return bound


def _annotation(function: Callable[..., Any], parameter: inspect.Parameter) -> Any:
    annotation = parameter.annotation
    if isinstance(annotation, str):
        # One at a time, since other annotations may name types imported only for type checking.
        holder = types.SimpleNamespace(__annotations__={"value": annotation})
        try:
            return typing.get_type_hints(holder, inspect.unwrap(function).__globals__)["value"]
        except NameError as error:
            raise OptionError(f"Cannot evaluate the annotation of {parameter}: {error}.") from None
    if annotation is parameter.empty:
        return str if parameter.default in (None, parameter.empty) else type(parameter.default)
    return annotation


def _convert(text: str, annotation: Any) -> Any:
    origin, parts = typing.get_origin(annotation) or annotation, typing.get_args(annotation)
    if origin in (Union, types.UnionType):
        return _convert_to_any(text, parts)
    if origin is Literal:
        return _choose(text, {str(part): part for part in parts})
    if origin is bool:
        return _choose(text.lower(), _BOOLEANS)
    if origin in (list, tuple, Sequence):
        items = [item.strip() for item in text.strip("()[]").split(",") if item.strip()]
        fixed = origin is tuple and parts and ... not in parts
        kinds = parts if fixed else (parts[:1] or (_number_or_text,)) * len(items)
        if len(kinds) != len(items):
            raise ValueError(f"expected {len(kinds)} values separated by commas")
        return (list if origin is list else tuple)(map(_convert, items, kinds))
    if origin in (dict, Mapping):
        return json.loads(text)
    if origin in (str, Any):
        # Weights are often annotated `str`; a file beside the ini file is meant as a path.
        is_path = isinstance(text, IniText) and as_path(text).is_file()
        return str(as_path(text)) if is_path else "".join(text)
    if isinstance(origin, type) and issubclass(origin, PurePath):
        return as_path(text)
    if isinstance(origin, type) and issubclass(origin, Enum):
        return _choose(
            text, {str(member.value): member for member in origin} | {**origin.__members__}
        )
    try:
        return origin(text)
    except (ValueError, TypeError, RuntimeError):
        raise ValueError(f"expected {getattr(origin, '__name__', origin)}") from None


def _convert_to_any(text: str, alternatives: Sequence[Any]) -> Any:
    if type(None) in alternatives and text.lower() == "none":
        return None
    reasons = []
    for alternative in alternatives:
        if alternative is not type(None):
            try:
                return _convert(text, alternative)
            except ValueError as error:
                reasons.append(str(error))
    raise ValueError(", or ".join(reasons))


def _number_or_text(text: str) -> Any:
    return _convert_to_any(text, (int, float, str))


def _choose(text: str, choices: Mapping[str, Any]) -> Any:
    if text not in choices:
        raise ValueError(f"expected one of {', '.join(choices)}")
    return choices[text]
