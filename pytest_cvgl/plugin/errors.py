"""Turning the package's errors into pytest's outcomes, without tracebacks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import pytest

from pytest_cvgl.errors import CvglError


def fail(message: str) -> NoReturn:
    raise pytest.fail.Exception(message, pytrace=False) from None


@contextmanager
def failing_on_errors() -> Iterator[None]:
    try:
        yield
    except CvglError as error:
        fail(str(error))


@contextmanager
def refusing_on_errors() -> Iterator[None]:
    try:
        yield
    except CvglError as error:
        raise pytest.UsageError(str(error)) from None
