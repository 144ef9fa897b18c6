"""Ranking against a brute-force oracle."""

from pathlib import Path

import numpy as np
import pytest
import torch

from pytest_cvgl import Dataset, Query, Tile
from pytest_cvgl.scoring.ranking import Ranker


def oracle(scores, files, own, covering, near, all_true):
    place = [files.index(file) for file in files]
    others = set(place) - {place[own]}

    def beating(score, candidates):
        return sum(scores[other] >= score for other in candidates)

    mine, near = scores[place[own]], {place[tile] for tile in [own, *near]}
    rank = beating(mine, others)
    best = max(sorted(others), key=scores.__getitem__) if rank else own
    return {
        "rank": rank,
        "top": (best - own) % len(files),
        "hit": int(beating(mine, others - {place[tile] for tile in covering}) == 0),
        "near_rank": beating(max(scores[tile] for tile in near), others - near),
        "rivals": beating(mine, [place[tile] for tile in all_true]) - 1,
    }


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
    queries = [
        Query(
            str(n),
            Path(),
            str(own),
            overlapping=tuple(map(str, covering[n])),
            nearby=tuple(map(str, near[n])),
        )
        for n, own in enumerate(true)
    ]
    dataset = Dataset(queries, [Tile(str(n), Path()) for n in range(tiles)])
    scores = rng.integers(-tiles, 0, size=(count, tiles)).astype(np.float32)
    for n in range(0, count, 2):
        scores[n, [files.index(files[tile]) for tile in (true[n], *covering[n])]] = rng.integers(
            -1, 2, 1 + len(covering[n])
        )

    ranker = Ranker(dataset, files, [str(n) for n in range(tiles)], torch.device(device))
    ours = ranker.outcomes(torch.tensor(scores, device=device), queries, with_rivals=True)
    for n in range(count):
        expected = oracle(scores[n].tolist(), files, true[n], covering[n], near[n], true)
        assert {name: int(column[n]) for name, column in ours.items()} == expected


def test_equal_descriptors_tie_even_if_rounding_parts_their_scores():
    queries = [Query("q", Path(), "0")]
    dataset = Dataset(queries, [Tile(str(n), Path()) for n in range(3)])
    ranker = Ranker(dataset, ["a", "b", "c"], ["same", "other", "same"], torch.device("cpu"))
    assert ranker.outcomes(torch.tensor([[0.9000001, 0.1, 0.9]]), queries, False)["rank"] == 1
