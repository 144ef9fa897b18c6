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


def follow(guide, pytester, *options):
    """Do what a guide says. Return the exit codes of its commands, and the names of its Python."""
    page, codes, names = (PROJECT / "docs/guides" / guide).read_text(), [], {}
    for text, language, block in re.findall(r"(?s)(.*?)```(\w*)\n(.*?)```", page):
        if file := re.search(r"(?:as|in)\s`([\w.]+\.(?:py|toml))`[^`]*$", text):
            Path(file[1]).write_text(block)
        elif language == "python":
            exec(block, names)
        elif language == "sh":
            for program, *words in map(shlex.split, block.replace("\\\n", "").splitlines()):
                run = pytester.runpytest(*words, *options) if program == "pytest" else None
                codes.append(run.ret if run else cli.main(words))
                names["output"] = run.stdout.str() if run else names["output"]
        elif language == "latex":
            assert Path(re.search(r"input\{(.*?)\}", block)[1] + ".tex").exists()
        else:
            assert block.splitlines()[0] in names["output"]
    return codes, names


def test_the_guide_to_a_red_run(pytester):
    codes, names = follow("red-run.md", pytester)
    assert codes == [1, 0, 0, 0]
    assert names["always_lost"]
    assert Path("fog-5-0000035.jpg").exists()


def test_the_guide_to_a_pose_model(pytester):
    codes, names = follow("pose-model.md", pytester)
    assert codes == [0, 0]
    assert "PASSED  clean: drop(median_heading_error)" in names["output"]


def test_the_guide_to_a_paper(pytester):
    codes, names = follow("paper.md", pytester, "--cvgl-data-arg=size=16", "--cvgl-no-pictures")
    assert codes == [0, 0, 0, 0]
    assert "deviation of recall@1" in Path("comparison/table.csv").read_text()
    assert 0 <= names["summary"]["mixed/recall@1"] <= 1


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [PROJECT / "README.md", *PROJECT.glob("docs/**/*.md")]:
        for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), f"{page.name}: {file}"
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor else []
            slugs = {re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings}
            assert not anchor or anchor in slugs, f"{page.name}: {file}#{anchor}"


def test_the_reference_lists_every_option():
    reference = (PROJECT / "docs/reference.md").read_text()
    assert [o.flag for o in OPTIONS.values() if f"`{o.key}`" not in reference] == []
