import shutil

import pytest

from pytest_cvgl import DataError, evaluate, open_dataset
from support.adapters import Pixels
from support.layouts import write_cvact

# Neighbours at exactly 5 m, and at 5.1 m, which float32 would round to 5.
UTM = [(690_000, 6_090_000 + north) for north in (900, 0, 5, 100, 105.1, 200, 300, 400)]


@pytest.fixture
def ids(tmp_path):
    return write_cvact(tmp_path, UTM, val=[7, 6], test=[1, 2, 3, 4, 5])


def test_each_split_takes_its_own_indices_counted_from_one(tmp_path, ids):
    assert [query.id for query in open_dataset("cvact-val", tmp_path).queries] == [ids[7], ids[6]]
    assert [tile.id for tile in open_dataset("cvact-test", tmp_path).gallery] == ids[1:6]


def test_both_the_exact_pair_and_the_5_m_rule_are_reported(tmp_path, ids):
    ground = tmp_path / "ANU_data_test/streetview"
    for query, looks_like in ((1, 2), (3, 4)):
        shutil.copy(ground / f"{ids[looks_like]}_grdView.jpg", ground / f"{ids[query]}_grdView.jpg")
    clean = evaluate(Pixels(), open_dataset("cvact-test", tmp_path), "clean")["clean"]
    assert (clean["recall@1"], clean["near_recall@1"]) == (3 / 5, 4 / 5)
    assert clean["mean_error"] == pytest.approx((5 + 5.1) / 5)


def test_the_mat_file_is_found_in_the_usual_places_or_asked_for(tmp_path, ids, monkeypatch):
    mat = (tmp_path / "ACT_data.mat").rename(tmp_path / "ANU_data_small/ACT_data.mat")
    assert len(open_dataset("cvact-test", tmp_path).queries) == 5

    (tmp_path / "code").mkdir()
    mat = mat.rename(tmp_path / "code/ACT_data.mat")
    with pytest.raises(DataError, match=r"not in the image download.*OriCNN.*mat=PATH"):
        open_dataset("cvact-val", tmp_path)
    assert len(open_dataset("cvact-val", tmp_path, mat=str(mat)).queries) == 2
    monkeypatch.chdir(mat.parent)
    assert len(open_dataset("cvact-val", tmp_path).queries) == 2


@pytest.mark.parametrize("content", [b"", b"<!DOCTYPE html>" * 50])
def test_a_mat_file_that_is_not_one_is_refused(tmp_path, ids, content):
    (tmp_path / "ACT_data.mat").write_bytes(content)
    with pytest.raises(DataError, match="should hold panoIds"):
        open_dataset("cvact-val", tmp_path)
