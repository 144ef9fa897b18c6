"""The manual's examples run as they are written."""

import re
import shlex
from pathlib import Path

import torch
from pytest_cvgl_examples.training.command import main as train

import pytest_cvgl
from pytest_cvgl import cli, open_dataset
from pytest_cvgl.options import OPTIONS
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


def commands(page, program):
    blocks = re.findall(r"```sh\n(.*?)```", (PROJECT / page).read_text(), re.DOTALL)
    lines = map(shlex.split, "".join(blocks).replace("\\\n", "").splitlines())
    return [arguments for first, *arguments in lines if first == program]


def test_the_own_corruption_passes_its_tests_and_its_gates(pytester):
    pytester.makepyfile(mine=example("docs/own-corruptions.md"))
    (arguments,) = commands("docs/own-corruptions.md", "pytest")
    pytester.runpytest(*arguments, "mine.py").assert_outcomes(passed=2 + 6 + 1)


def test_the_transforms_and_corrupt(pytester):
    names = {"pytest_cvgl": pytest_cvgl}
    for page in ("training", "corruptions"):
        exec(example(f"docs/{page}.md"), names)
    assert names["corrupted"].shape == (224, 1232, 3)


def test_the_small_training_run_and_an_export(pytester, tiny_root):
    _, training = commands("docs/training.md", "cvgl-train")
    assert train([*training, "--data-arg=size=4", "--batch-size=4"]) == 0
    export, _ = commands("docs/export.md", "cvgl")
    assert cli.main([*export, f"--data=cvusa={tiny_root}", "--subsets=fog-3"]) == 0
    assert Path("small.pth").exists()
    assert len(list(Path("CVUSA-C/severity-3/weather/fog").iterdir())) == 24


def test_every_link_leads_to_a_file():
    for page in [PROJECT / "README.md", *PROJECT.glob("docs/*.md")]:
        targets = re.findall(r"\]\(([^)#]+)", page.read_text())
        assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_lists_every_option():
    reference = (PROJECT / "docs/reference.md").read_text()
    assert [o.flag for o in OPTIONS.values() if f"`{o.key}`" not in reference] == []
