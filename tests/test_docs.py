"""The manual's examples run as they are written."""

import re
from pathlib import Path

import torch

from pytest_cvgl import open_dataset
from pytest_cvgl.plugin.options import OPTIONS
from support.layouts import save_text, touch

PROJECT = Path(__file__).parents[1]


def example(page, language="python"):
    return re.search(rf"```{language}\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)[1]


def test_the_readmes_adapter_passes_the_manuals_own_tests(pytester, tiny_root):
    pytester.makepyfile(adapter=example("README.md"), test_mine=example("docs/gates.md"))
    torch.manual_seed(0)
    torch.save(torch.nn.Conv2d(3, 16, 8).state_dict(), "best.pth")
    options = "--cvgl-model=adapter.py:MyModel", "--cvgl-model-arg=weights=best.pth"
    result = pytester.runpytest(
        *options, f"--cvgl-data=cvusa={tiny_root}", "--cvgl-subsets=spatter,blur"
    )
    result.assert_outcomes(passed=26 + 5 + 1)


def test_the_python_example(pytester, capsys):
    exec(example("docs/reference.md"), {})
    recall, rce = map(float, capsys.readouterr().out.split())
    assert 0 < recall <= 1
    assert -1 < rce < 1


def test_the_manifest_and_the_reader(pytester):
    touch(pytester.path / name for name in ["street/1.jpg", "street/2.jpg", "tiles/1.jpg"])
    touch(pytester.path / f"tiles/{name}.png" for name in "abc")
    save_text(pytester.path / "manifest.csv", example("docs/datasets.md", "csv"))
    assert len(open_dataset("csv", "manifest.csv").gallery) == 3
    pytester.makepyfile(reader=example("docs/datasets.md"))
    save_text(pytester.path / "test.txt", "1.jpg")
    assert open_dataset("reader.py:read", ".").queries[0].tile == "1.jpg"


def test_the_reference_lists_every_option():
    reference = (PROJECT / "docs/reference.md").read_text()
    assert [o.flag for o in OPTIONS.values() if f"`{o.key}`" not in reference] == []
