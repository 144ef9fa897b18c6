import enum
from pathlib import Path
from typing import Literal

import pytest
import torch

from pytest_cvgl import OptionError
from pytest_cvgl.arguments import IniText, bind_arguments


class Size(enum.Enum):
    SMALL = "s"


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
        (torch.device, "cpu", torch.device("cpu")),
        (Path, IniText("best.pth", Path("/project")), Path("/project/best.pth")),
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
