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


def trapezoids(places):
    """University-1652's average precision, for true tiles at these places, counted from 0."""
    steps = (((i + 1) / (r + 1) + (i / r if r else 1)) for i, r in enumerate(places))
    return sum(steps) / (2 * len(places))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@pytest.mark.parametrize("seed", range(10))
def test_several_true_tiles_match_a_sort_that_puts_them_behind_ties(seed, device):
    assert trapezoids([0, 2, 5]) == pytest.approx(0.677778, abs=1e-6)  # the dataset's check value
    rng, names = np.random.default_rng(seed), [str(n) for n in range(40)]
    true = [rng.choice(40, rng.integers(1, 7), replace=False).tolist() for _ in range(9)]
    queries = [
        Query(str(n), Path(), str(own[0]), other_tiles=tuple(map(str, own[1:])))
        for n, own in enumerate(true)
    ]
    tiles = [Tile(name, Path(), place=str(int(name) // 4)) for name in names]
    scores = rng.integers(25, size=(9, 40)).astype(np.float32)
    scores[0, true[0][-1]] = 30
    ranker = Ranker(Dataset(queries, tiles), names, names, torch.device(device))
    ours = ranker.outcomes(torch.tensor(scores, device=device), queries, with_rivals=True)
    for n, (row, own) in enumerate(zip(scores, true, strict=True)):
        order = sorted(range(40), key=lambda tile: (-row[tile], tile in own))
        places = [place for place, tile in enumerate(order) if tile in own]
        second, first = sorted(row.reshape(10, 4).max(axis=1))[-2:]
        assert ours["rank"][n] == places[0]
        assert ours["precision"][n].item() == pytest.approx(1e6 * trapezoids(places), abs=1)
        assert ours["confidence"][n] == first - second
        assert ours["rivals"][n] == sum(row[other].max() >= row[own].max() for other in true) - 1
        top = (own[0] + int(ours["top"][n])) % 40
        assert (row[top], top in own) == (row.max(), places[0] == 0)
