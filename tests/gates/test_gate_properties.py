"""The gate parser, on gates written from their parts and on arbitrary text."""

from fractions import Fraction

from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_cvgl import OptionError
from pytest_cvgl.gates.gate import parse_gate
from pytest_cvgl.gates.verdicts import verdict_on
from support.outcomes import full_run

RESULTS = full_run(clean=0.9, corrupted=0.6, fog=0.3)
# Each scope's recall@1, worked out from the figures above.
RECALLS = {
    "fog-2": Fraction(3, 10),
    "snow": Fraction(6, 10),
    "snow, fog": Fraction(45, 100),
    "weather": Fraction(54, 100),
    "mean": Fraction(15 * 6 + 3, 160),
}
spaces = st.sampled_from(["", " ", "\t", "  ", "\N{NO-BREAK SPACE}"])


@given(
    st.sampled_from(list(RECALLS)),
    st.sampled_from([">", ">=", "≥", "<", "<=", "≤"]),
    st.integers(1, 99) | st.sampled_from([30, 45, 50, 54, 60]),
    st.sampled_from(["{}%", "{} %", "0.{:02}", ".{:02}", "{}e-2"]),
    st.sampled_from(["", "retrieval "]),
    st.lists(spaces, min_size=6, max_size=6),
)
@settings(max_examples=300)
def test_a_gate_means_the_same_however_it_is_typed(scope, op, percent, spelling, task, gaps):
    recall, limit, is_floor = RECALLS[scope], Fraction(percent, 100), op[0] in ">≥"
    margin = recall - limit if is_floor else limit - (1 - recall / Fraction(9, 10))
    parts = task + scope, ":", "recall@1" if is_floor else "rce", op, spelling.format(percent), ""
    gate = parse_gate("".join(map(str.__add__, gaps, parts)), RESULTS)
    (case,) = gate.cases()
    assert gate.limit == limit
    assert verdict_on(gate, case, RESULTS).passed == (margin > 0 if op in "<>" else margin >= 0)


WORDS = "each mean clean fog fog-3 mixed retrieval in : , recall@1 rce drop( rce( ) within@ m"
fragments = st.sampled_from([*WORDS.split(), " ", "<", ">=", "=", "0.5", "1e-9", "-", "%", "٣"])


@given(st.lists(fragments | st.text(max_size=2), max_size=4).map("".join), st.integers(0, 24))
@settings(max_examples=500)
def test_a_damaged_gate_is_refused_by_name_or_can_be_judged(junk, at):
    sound = "each fog: recall@1 >= 50%"
    try:
        gate = parse_gate(sound[:at] + junk + sound[at + 1 :], RESULTS)
    except OptionError as error:
        assert str(error).startswith("In the gate")  # noqa: PT017
    else:
        assert all(verdict_on(gate, case, RESULTS).measured for case in gate.cases())
