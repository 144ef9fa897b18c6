"""Users' own tests."""

import pytest


def test_the_marker_narrows_the_subsets_and_a_failure_points_at_the_users_line(cvgl, pytester):
    pytester.makepyfile(
        test_mine="""
        import pytest
        from pytest_cvgl import assert_rce_below, assert_recall_above

        @pytest.mark.cvgl(subsets="fog-5,digital")
        def test_survives(cvgl_score):
            assert_recall_above(cvgl_score, 0.1, k=5)
            assert_rce_below(cvgl_score, 0.05)

        @pytest.mark.cvgl(subsets="noise")
        def test_left_out(cvgl_score): ...
        """
    )
    result = cvgl("--cvgl-subsets=fog,pixelate-1", "-k", "test_mine", "--tb=short")
    result.assert_outcomes(passed=1, failed=1, skipped=1, deselected=7)
    result.stdout.fnmatch_lines(
        ["test_mine.py:7: in test_survives", "E*fog-5: rce(recall@1) is*< 0.0500"]
    )
    result.stdout.no_fnmatch_line("*asserts.py*")


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        ('subsets="fgo"', "*Did you mean 'fog'*"),
        ('subset="fog"', "*Did you mean 'subsets'*"),
        ('"fog"', "*Name the argument*"),
    ],
)
def test_a_mistyped_marker_stops_the_run(cvgl, pytester, marker, message):
    pytester.makepyfile(f"import pytest\n@pytest.mark.cvgl({marker})\ndef test_it(cvgl_score): ...")
    result = cvgl()
    result.assert_outcomes(errors=1)
    result.stdout.fnmatch_lines([message])


def test_results_tests_run_last_and_see_the_whole_run(cvgl, pytester, either_way):
    pytester.makepyfile(
        """
        from pytest_cvgl import assert_rce_below

        def test_whole(cvgl_results):
            assert_rce_below(cvgl_results, 0.99, subsets="fog")

        def test_needs_all_80(cvgl_results):
            assert_rce_below(cvgl_results, 0.99)

        def test_model(cvgl_model, cvgl_dataset):
            assert not cvgl_model.training
            assert len(cvgl_dataset.queries) == 24
        """
    )
    result = cvgl(*either_way, "-v", "--cvgl-subsets=fog")
    result.assert_outcomes(passed=8, failed=1)
    result.stdout.fnmatch_lines(["*test_model*", "*test_whole*", "*This run leaves out snow-1*"])


def test_batches_need_no_model(cvgl, pytester):
    pytester.makepyfile(
        """
        def test_batches(cvgl_batches, cvgl_subset):
            batches = list(cvgl_batches)
            assert [len(batch.images) for batch in batches] == [16, 8]
            assert [tile.id for tile in batches[0].references] == batches[0].ids
            flat = batches[0].images[0].std(axis=(0, 1)).max() < 10
            assert flat == (cvgl_subset.corruption == "contrast")
        """
    )
    cvgl("--cvgl-subsets=contrast-5", "--cvgl-batch-size=16", model=None).assert_outcomes(passed=2)


def test_the_marker_selects_every_test_that_uses_a_fixture(cvgl, pytester, either_way):
    fixtures = "score", "results", "model", "dataset", "batches", "subset"
    tests = (f"def test_{name}(cvgl_{name}): 1 / 0\n" for name in fixtures)
    pytester.makepyfile("".join(tests) + "def test_unrelated(): 1 / 0")
    cvgl(*either_way, "--cvgl-subsets=clean", "-m", "cvgl").assert_outcomes(passed=1, failed=6)


def test_what_a_test_does_to_the_model_does_not_reach_the_scores(cvgl, pytester):
    pytester.makepyfile(
        """
        def test_damage(cvgl_model):
            cvgl_model.encode_ground = None
        """
    )
    pytester.makeconftest("def pytest_collection_modifyitems(items): items.reverse()")
    result = cvgl("--cvgl-subsets=clean", "-v")
    result.stdout.fnmatch_lines(["*test_damage PASSED*", "*test_retrieval*PASSED*"])
