"""Results as HTML tables, which is how a notebook displays them."""

from collections.abc import Iterator

from tabulate import tabulate

from pytest_cvgl.results.outcome_table import OutcomeTable
from pytest_cvgl.results.summary import figure_or_none, main_scopes
from pytest_cvgl.subsets import CLEAN, SEVERITIES, Subset, subsets_of
from pytest_cvgl.tasks import TASKS


def as_html(results: OutcomeTable, subset: Subset | None = None) -> str:
    """Show one subset beside clean, or else the means and every subset's headline metric."""
    tables = (table for task in results.tasks for table in _tables(results, task, subset))
    return "\n".join(
        tabulate(rows, headers, "html", disable_numparse=True) for headers, rows in tables if rows
    )


def _tables(
    results: OutcomeTable, task: str, subset: Subset | None
) -> Iterator[tuple[list[str], list[list[str]]]]:
    scopes = {str(own): [own] for own in (CLEAN, subset)} if subset else main_scopes(results, task)
    own, about = TASKS[task], results.provenance
    rows = [
        [
            metric.title,
            *(metric.cell(figure_or_none(results, task, metric, s)) for s in scopes.values()),
        ]
        for metric in (*results.metrics(task), own.rce_base.rce())
    ]
    yield [f"{about['model']}: {task} on {about['dataset']}", *scopes], rows
    names = dict.fromkeys(s.corruption for s in results.scored(task) if s.severity and not subset)
    rows = [
        [
            name,
            *(
                own.headline.cell(figure_or_none(results, task, own.headline, [s]))
                for s in subsets_of(name)
            ),
        ]
        for name in names
    ]
    yield [own.headline.title, *map(str, SEVERITIES)], rows
