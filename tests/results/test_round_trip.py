import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from pytest_cvgl import load_results, save_results, strategies
from pytest_cvgl.results.packing import pack, unpack
from support.outcomes import made_up

names = st.text(st.characters(exclude_characters="\0", codec="utf-8"), min_size=1, max_size=5)


@given(arrays(np.int64, array_shapes(max_dims=2), elements=st.integers(-(2**62), 2**62)))
def test_any_column_survives_packing(column):
    assert np.array_equal(unpack(pack(column)), column)


@st.composite
def runs(draw):
    count, task = draw(st.integers(1, 12)), draw(st.sampled_from(["retrieval", "localization"]))
    subsets = draw(st.lists(strategies.subsets().map(str) | st.just("my-flare-2"), max_size=4))
    column = arrays(np.int64, count, elements=st.integers(0, 100_000))
    groups = draw(st.none() | st.lists(names, min_size=count, max_size=count))
    results = made_up(task, {name: draw(column) for name in ["clean", *subsets]}, groups)
    if len(results.subsets) > 1 and draw(st.booleans()):
        results.fail(results.subsets[-1], draw(names))
    return results


@given(runs())
def test_saved_results_load_whole_and_save_to_the_same_bytes(tmp_path_factory, results):
    first, second = (
        tmp_path_factory.getbasetemp() / name for name in ("first.json", "second.json")
    )
    save_results(results, first)
    save_results(loaded := load_results(first), second)
    np.testing.assert_equal(vars(loaded.truth), vars(results.truth))
    np.testing.assert_equal(loaded.outcomes, results.outcomes)
    for field in ("provenance", "sources", "subsets", "failures"):
        assert getattr(loaded, field) == getattr(results, field)
    assert second.read_bytes() == first.read_bytes()
