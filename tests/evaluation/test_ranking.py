"""Ranking against a brute-force oracle."""

from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from pytest_cvgl import Dataset, Query, Tile
from pytest_cvgl.tasks.ranking import Ranker


def oracle(scores, files, own, covering, near, all_true):
    place = [files.index(file) for file in files]
    others = set(place) - {place[own]}

    def beating(score, candidates):
        return sum(scores[other] >= score for other in candidates)

    mine, near = scores[place[own]], {place[tile] for tile in [own, *near]}
    rank = beating(mine, others)
    best = max(sorted(others), key=scores.__getitem__) if rank else own
    lone = [tile for tile in all_true if files.count(files[tile]) == 1]
    second, first = sorted([-np.inf, *(scores[other] for other in set(place))])[-2:]
    with_copies = {"lone_rank": beating(mine, lone) if own in lone else 0}
    return (with_copies if len(set(files)) < len(files) else {}) | {
        "rank": rank,
        "confidence": first - second,
        "top": (best - own) % len(files),
        "hit": int(beating(mine, others - {place[tile] for tile in covering}) == 0),
        "near_rank": beating(max(scores[tile] for tile in near), others - near),
        "rivals": beating(mine, [place[tile] for tile in all_true]) - 1,
    }


def check_against_the_oracle(files, scores, true, covering, near, device):
    names = [str(n) for n in range(len(files))]
    queries = [
        Query(str(n), Path(), names[own])._replace(
            overlapping=tuple(map(str, covering[n])), nearby=tuple(map(str, near[n]))
        )
        for n, own in enumerate(true)
    ]
    dataset = Dataset(queries, [Tile(name, Path()) for name in names])
    ranker = Ranker(dataset, files, names, torch.device(device))
    ours = ranker.outcomes(torch.tensor(scores, device=device), queries, with_rivals=True)
    for n, own in enumerate(true):
        expected = oracle(scores[n], files, own, covering[n], near[n], true)
        assert {name: float(column[n]) for name, column in ours.items()} == expected


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("seed", range(25))
def test_outcomes_match_the_oracle_with_ties_and_copies(seed, device):
    rng = np.random.default_rng(seed)
    tiles, count = int(rng.integers(6, 300)), 12
    files = ["first", "second", *(str(n) for n in rng.integers(tiles, size=tiles - 2))]
    true = rng.integers(tiles, size=count).tolist()
    covering, near = (
        [rng.integers(tiles, size=rng.integers(1, 4)).tolist() for _ in true] for _ in "ab"
    )
    scores = rng.integers(-tiles, 0, size=(count, tiles)).astype(np.float32)
    for n in range(0, count, 2):
        scores[n, [files.index(files[tile]) for tile in (true[n], *covering[n])]] = rng.integers(
            -1, 2, 1 + len(covering[n])
        )
    check_against_the_oracle(files, scores.tolist(), true, covering, near, device)


@st.composite
def galleries(draw):
    """So few files and scores that copies and ties are the rule."""
    files = draw(st.lists(st.sampled_from("abcde"), min_size=2, max_size=8))
    tile = st.integers(0, len(files) - 1)
    others = st.lists(tile, min_size=1, max_size=3)
    scores = st.lists(
        st.sampled_from([-1.0, 0.0, 0.5, 1.0]), min_size=len(files), max_size=len(files)
    )
    return files, draw(st.lists(st.tuples(scores, tile, others, others), min_size=1, max_size=4))


@given(galleries())
def test_small_galleries_match_the_oracle(gallery):
    files, rows = gallery
    check_against_the_oracle(files, *zip(*rows, strict=True), "cpu")


def test_equal_descriptors_tie_even_if_rounding_parts_their_scores():
    queries = [Query("q", Path(), "0")]
    dataset = Dataset(queries, [Tile(str(n), Path()) for n in range(3)])
    ranker = Ranker(dataset, ["a", "b", "c"], ["same", "other", "same"], torch.device("cpu"))
    assert ranker.outcomes(torch.tensor([[0.9000001, 0.1, 0.9]]), queries, False)["rank"] == 1
