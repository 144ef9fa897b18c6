"""Fixtures for tests of your own. Every pytest run imports this: keep it light."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import pytest

from pytest_cvgl.errors import OptionError, unknown_name
from pytest_cvgl.plugin.errors import failing_on_errors
from pytest_cvgl.plugin.settings import given, options_of

if TYPE_CHECKING:
    from pytest_cvgl import Batch, Dataset, Results, Score, Subset
    from pytest_cvgl.evaluation.plan import Plan
    from pytest_cvgl.model.adapter import Model
    from pytest_cvgl.plugin.run import Run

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
    return RUN in config.stash or bool(given(config, "data"))


def _plan(config: pytest.Config) -> Plan:
    if RUN in config.stash:
        return config.stash[RUN].evaluation.plan
    if not _has_data(config):
        pytest.skip(_NO_DATA)
    from pytest_cvgl.evaluation.planning import dataset_of, make_plan

    if _PLAN_WITHOUT_MODEL not in config.stash:
        with failing_on_errors():
            options = options_of(config)
            config.stash[_PLAN_WITHOUT_MODEL] = make_plan(dataset_of(options), options)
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
        subsets, reason = [], _NO_MODEL if needs_model else _NO_DATA
    else:
        planned = config.stash[RUN].evaluation if RUN in config.stash else _plan(config)
        with failing_on_errors():
            subsets = _marked(metafunc, planned.subsets)
        reason = "this run leaves out the test's subsets"
    rows = [pytest.param(subset, id=str(subset)) for subset in subsets]
    unscored = pytest.param(None, marks=pytest.mark.skip(reason=reason), id="unscored")
    metafunc.parametrize("cvgl_subset", rows or [unscored], indirect=True)


def _marked(metafunc: pytest.Metafunc, planned: Sequence[Subset]) -> list[Subset]:
    from pytest_cvgl.subsets import select

    chosen = list(planned)
    for marker in metafunc.definition.iter_markers("cvgl"):
        for key in marker.kwargs.keys() - {"subsets"}:
            raise unknown_name("argument of the cvgl marker", key, ["subsets"])
        if marker.args:
            raise OptionError('Name the argument: @pytest.mark.cvgl(subsets="fog,noise").')
        if "subsets" in marker.kwargs:
            marked = select(marker.kwargs["subsets"], [subset.corruption for subset in planned])
            chosen = [subset for subset in chosen if subset in marked]
    return chosen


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
    from pytest_cvgl.evaluation.batches import ground_batches
    from pytest_cvgl.evaluation.devices import core_share

    workers = getattr(request.config, "workerinput", {}).get("workercount", 1)
    batches = ground_batches(_plan(request.config), cvgl_subset, core_share(workers))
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
    if run.evaluation.options.shard:
        # Not a skip: no shard would run the test, and the merged job would pass without it.
        pytest.fail(
            "A shard has only part of the results, so no shard can run this test. Write it as a "
            "gate, which cvgl check judges, or leave it out of the shards with --deselect.",
            pytrace=False,
        )
    return run.measured(request.node, run.evaluation.subsets)
