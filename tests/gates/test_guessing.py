import numpy as np
import pytest

from pytest_cvgl.gates.guessing import no_better_than_guessing
from pytest_cvgl.tasks.localization import localization_chance
from pytest_cvgl.tasks.retrieval import retrieval_chance
from pytest_cvgl.tasks.task import SIGNIFICANCE
from support.outcomes import made_up


@pytest.mark.parametrize("count", [8, 31, 300])
def test_guessers_get_through_no_more_often_than_stated(count):
    rng = np.random.default_rng(count)
    retrieval = [retrieval_chance(rng.integers(count, size=count), count) for _ in range(500)]
    localization = [localization_chance(*rng.integers(9000, size=(2, count))) for _ in range(500)]
    for chances in np.array([retrieval, localization]):
        assert (chances <= 0.05).mean() <= 0.05
        assert (chances <= SIGNIFICANCE).sum() <= 1


def test_a_perfect_score_has_its_exact_chance():
    assert retrieval_chance(np.zeros(3, int), 20) == pytest.approx(20.0**-3)
    assert localization_chance(np.zeros(12, int), np.arange(1, 13)) == pytest.approx(2.0**-12)


def test_a_weak_but_real_model_passes():
    rng = np.random.default_rng(0)
    rivals = np.where(np.arange(64) < 20, 0, rng.integers(64, size=64))
    assert retrieval_chance(rivals, 64) < SIGNIFICANCE


@pytest.mark.parametrize(("hits", "is_near"), [(0, False), (8, True)])
def test_a_near_miss_is_told_that_more_queries_could_pass_it(hits, is_near):
    results = made_up("retrieval", {"clean": [0] * hits + list(np.linspace(0, 47, 48 - hits))})
    assert ("more queries" in no_better_than_guessing(results, "retrieval")) == is_near
