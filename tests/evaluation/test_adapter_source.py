import importlib

import pytest

from pytest_cvgl.model.source import source_hash
from support.layouts import save_text

FILES = {
    "locator/__init__.py": "",
    "locator/adapter.py": """
import json, torch
from . import sibling
from .loose.settings import LIMIT
try:
    import absent.module
except ImportError:
    pass

class Model(torch.nn.Module):
    def forward(self):
        from locator.late import something
""",
    "locator/sibling.py": "import neighbour, locator.adapter",
    "locator/loose/settings.py": "LIMIT = 1",  # a folder with no __init__.py
    "locator/late.py": "print 'never imported'",
    "locator/training.py": "",
    "neighbour.py": "",
}


@pytest.mark.parametrize("home", ["project", "site-packages"])
def test_it_covers_the_users_modules_that_the_adapter_imports_and_no_others(pytester, home):
    root = pytester.path / home
    for name, text in FILES.items():
        save_text(root / name, text)
    pytester.syspathinsert(root)
    model = importlib.import_module("locator.adapter").Model()

    def matters(name):
        before = source_hash(model)
        save_text(root / name, f"{FILES[name]}\n# {name}")
        return source_hash(model) != before

    another_distribution = {"neighbour.py"} if home == "site-packages" else set()
    left_out = {name for name in FILES if not matters(name)}
    assert left_out == {"locator/training.py", *another_distribution}
