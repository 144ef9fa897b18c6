import enum
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, NamedTuple, NewType, TypedDict

import numpy as np
import pytest
import torch

from pytest_cvgl import OptionError
from pytest_cvgl.arguments import bind_arguments
from pytest_cvgl.options import Given


class Size(enum.Enum):
    SMALL = "s"


@dataclass
class Config:
    name: str = "run"


class Shape(NamedTuple):
    height: int
    width: int = 0


class Options(TypedDict):
    size: int


def converted(annotation, text):
    def constructor(value: annotation): ...

    return bind_arguments(constructor, {"value": text}, "model")["value"]


@pytest.mark.parametrize(
    ("annotation", "text", "expected"),
    [
        (str, "007", "007"),
        (int, "007", 7),
        (bool, "False", False),
        ("float | None", "1e-3", 0.001),
        (Path | None, "none", None),
        (tuple[int, int], "140, 768", (140, 768)),
        (list[float], "[1,2]", [1.0, 2.0]),
        (tuple, "1,a", (1, "a")),
        (Literal["a", 2], "2", 2),
        (Size, "s", Size.SMALL),
        (torch.dtype, "bfloat16", torch.bfloat16),
        (Annotated[NewType("Side", int), "pixels"], "3", 3),
        (Config | Path, "a.yaml", Path("a.yaml")),
        (Config | None, "none", None),
        (Sequence[str], "a,run(1)", ("a", "run(1)")),
        (list[str], '["a,b", "c"]', ["a,b", "c"]),
        (list[tuple[int, int]], "[[1,2],[3,4]]", [(1, 2), (3, 4)]),
        (list[dict], '[{"a": 1, "b": null}]', [{"a": 1, "b": None}]),
        (dict[int, Path], '{"1": "a"}', {1: Path("a")}),
        (dict[str, int | str], '{"a": "1", "b": 1}', {"a": "1", "b": 1}),
        (torch.device, "cpu", torch.device("cpu")),
        (Path, Given("best.pth", Path("/project")), Path("/project/best.pth")),
        (list[Path], Given("a,b", Path("/project")), [Path("/project/a"), Path("/project/b")]),
    ],
)
def test_values_follow_their_annotations(annotation, text, expected):
    value = converted(annotation, text)
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize(
    ("annotation", "text", "message"),
    [(int, "1.5", "expected int"), (bool, "flase", "true"), (tuple[int, int], "1", "2 values")],
)
def test_a_value_of_the_wrong_type_is_refused(annotation, text, message):
    with pytest.raises(OptionError, match=f"value={text}.*{message}"):
        converted(annotation, text)


def test_a_default_stands_in_for_an_annotation():
    assert bind_arguments(lambda half=True: None, {"half": "no"}, "model") == {"half": False}


@pytest.mark.parametrize(
    "annotation",
    [
        *(Config, Config | None, list[Config], Shape, Options, set, frozenset[str], bytes),
        *(np.ndarray, np.bool_, torch.Tensor, torch.nn.Module, Callable[[int], int], type),
    ],
)
def test_a_type_that_would_misread_text_is_refused(annotation):
    with pytest.raises(OptionError, match=r"value=12: text cannot be converted.*Take a Path"):
        converted(annotation, "12")


@pytest.mark.parametrize(
    ("annotation", "text"),
    [
        (dict, "[1]"),
        (dict, "a.yaml"),
        (dict[str, int], '{"a": 1.5}'),
        (dict[str, Config], '{"a": {}}'),
        (list[list[int]], "1,2"),
        (list, "(1,2),(3,4)"),
        (list[str], "['a','b']"),
        (torch.dtype, "zeros"),
        (torch.device, "gpu"),
    ],
)
def test_text_of_another_shape_is_refused(annotation, text):
    with pytest.raises(OptionError, match="argument value="):
        converted(annotation, text)


@pytest.mark.parametrize(
    ("default", "text", "expected"),
    [
        (None, "5", "5"),
        ((1, 2), "0.5,1,2", (0.5, 1, 2)),
        ((True, True), "false,true", (False, True)),
        (["a"], "007", ["007"]),
        ([], "1", [1]),
        (torch.float32, "torch.half", torch.float16),
    ],
)
def test_a_default_gives_the_type_of_its_items_too(default, text, expected):
    assert bind_arguments(lambda value=default: None, {"value": text}, "model") == {
        "value": expected
    }


@pytest.mark.parametrize("default", [Config(), Shape(1), np.zeros(3), print, {1}])
def test_a_default_of_another_type_is_refused(default):
    with pytest.raises(OptionError, match="cannot be converted"):
        bind_arguments(lambda value=default: None, {"value": "12"}, "model")
