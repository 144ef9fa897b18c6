import json

import pytest

from support import adapters


@pytest.fixture
def cvgl(pytester, tiny_root):
    """Run pytest as a user would, by default with `Pixels` on the tiny dataset."""

    def run(*options, model="Pixels", data=f"cvusa={tiny_root}", subprocess=False):
        chosen = [f"--cvgl-model={adapters.__file__}:{model}"] if model else []
        chosen += [f"--cvgl-data={data}"] if data else []
        runner = pytester.runpytest_subprocess if subprocess else pytester.runpytest_inprocess
        return runner(*chosen, *options)

    return run


@pytest.fixture
def report(pytester):
    return lambda folder="out": json.loads((pytester.path / folder / "results.json").read_text())


@pytest.fixture(params=[(), ("-n", "2")], ids=["serial", "xdist"])
def either_way(request):
    return request.param
