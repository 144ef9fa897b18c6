"""Fixtures for tests of your own. Every pytest run imports this: keep it light."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from pytest_cvgl.plugin import options

if TYPE_CHECKING:
    from pytest_cvgl import Batch, Dataset, Results, Score, Subset
    from pytest_cvgl.adapter import Model
    from pytest_cvgl.plugin.run import Run
    from pytest_cvgl.scoring.plan import Plan

__tracebackhide__ = True

RUN: pytest.StashKey[Run] = pytest.StashKey()
_PLAN_WITHOUT_MODEL: pytest.StashKey[Plan] = pytest.StashKey()
_FIXTURES = {"cvgl_subset", "cvgl_dataset", "cvgl_model", "cvgl_results"}  # the rest use these
_NO_MODEL = "needs a model: add --cvgl-model"
_NO_DATA = "needs a dataset: add --cvgl-data, or --cvgl-model"


def _run(config: pytest.Config) -> Run:
    if RUN not in config.stash:
        pytest.skip(_NO_MODEL)
    return config.stash[RUN]


def _has_data(config: pytest.Config) -> bool:
    sources = options.on_command_line(config, "data"), options.in_ini_file(config, "data")
    return RUN in config.stash or any((*sources, options.in_environment("data")))


def _plan(config: pytest.Config) -> Plan:
    if RUN in config.stash:
        return config.stash[RUN].job.plan
    if not _has_data(config):
        pytest.skip(_NO_DATA)
    from pytest_cvgl.plugin.outcomes import failing_on_errors
    from pytest_cvgl.plugin.preparation import plan_from_options

    if _PLAN_WITHOUT_MODEL not in config.stash:
        with failing_on_errors():
            config.stash[_PLAN_WITHOUT_MODEL] = plan_from_options(config, None)
    return config.stash[_PLAN_WITHOUT_MODEL]


def pytest_itemcollected(item: pytest.Item) -> None:
    """Or `-m cvgl` would leave a user's checks of the model out of a release."""
    if _FIXTURES.intersection(getattr(item, "fixturenames", ())):
        item.add_marker("cvgl")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "cvgl_subset" not in metafunc.fixturenames:
        return
    config = metafunc.config
    needs_model = {"cvgl_score", "cvgl_model", "cvgl_results"} & {*metafunc.fixturenames}
    if RUN not in config.stash and (needs_model or not _has_data(config)):
        skip = pytest.mark.skip(reason=_NO_MODEL if needs_model else _NO_DATA)
        metafunc.parametrize(
            "cvgl_subset", [pytest.param(None, marks=skip, id="unscored")], indirect=True
        )
        return
    from pytest_cvgl.plugin.collection import parametrize_subsets

    own = config.stash[RUN].job.subsets if RUN in config.stash else _plan(config).subsets
    parametrize_subsets(metafunc, own)


@pytest.fixture
def cvgl_subset(request: pytest.FixtureRequest) -> Subset:
    """Each subset of the run in turn, clean included, with `.corruption` and `.severity`.

    Narrow them with `@pytest.mark.cvgl(subsets="fog,noise")`.
    """
    subset: Subset = request.param
    return subset


@pytest.fixture(scope="session")
def cvgl_dataset(request: pytest.FixtureRequest) -> Dataset:
    """The dataset of `--cvgl-data`: its `queries` and its `gallery`."""
    return _plan(request.config).dataset


@pytest.fixture
def cvgl_batches(request: pytest.FixtureRequest, cvgl_subset: Subset) -> Iterator[Iterator[Batch]]:
    """The subset's batches, each with `images`, `ids`, `references` and `positions`.

    It needs no model, and can be iterated once.
    """
    from pytest_cvgl.plugin.workers import core_share
    from pytest_cvgl.scoring.batches import ground_batches

    batches = ground_batches(_plan(request.config), cvgl_subset, core_share(request.config))
    yield batches
    batches.close()


@pytest.fixture
def cvgl_model(request: pytest.FixtureRequest) -> Model:
    """The adapter, on its device and in eval mode.

    Your tests share it. The scores come from another instance, which they cannot change.
    """
    return _run(request.config).model(request.node)


@pytest.fixture
def cvgl_score(request: pytest.FixtureRequest, cvgl_subset: Subset) -> Score:
    """The subset's scores: `cvgl_score["recall@1"]`, `.rce`, and `.clean` beside them."""
    return _run(request.config).measured(request.node, [cvgl_subset])[cvgl_subset]


@pytest.fixture
def cvgl_results(request: pytest.FixtureRequest) -> Results:
    """The whole run, as in `cvgl_results.value("rce", "weather")`. Such tests run last."""
    run = _run(request.config)
    if run.job.shard:
        # Not a skip: no shard would run the test, and the merged job would pass without it.
        pytest.fail(
            "A shard has only part of the results, so no shard can run this test. Write it as a "
            "gate, which cvgl check judges, or leave it out of the shards with --deselect.",
            pytrace=False,
        )
    return run.measured(request.node, run.job.subsets)
