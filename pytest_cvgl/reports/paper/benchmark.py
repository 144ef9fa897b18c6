"""The benchmark paper's tables, for entries that were scored alike."""

from collections.abc import Iterator, Sequence
from statistics import fmean

from pytest_cvgl.reports.comparison import NOT_THE_PAPERS, Field, Figure, averaged
from pytest_cvgl.reports.paper.published import PUBLISHED_RECALL, PUBLISHED_SIZES
from pytest_cvgl.reports.paper.table import Column, PaperTable, Row, rows_of
from pytest_cvgl.subsets import (
    BENCHMARK,
    BENCHMARK_CORRUPTIONS,
    CATEGORIES,
    CATEGORY_OF,
    CLEAN,
    MIXED,
    SELECTORS,
    SEVERITIES,
    Subset,
    in_order,
    subsets_of,
)
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.metric import ERRORS, Metric, error_statistic, recall

_SHORT_NAMES = {"brightness": "Bright", "pixelate": "Pixel", "jpeg_compression": "JPEG"}


def tables_of(field: Field, task: str) -> Iterator[PaperTable]:
    made = [
        *(by_corruption(field, task, metric) for metric in field.headlines(task)),
        _main_metrics(field, task),
        by_category(field, task),
        by_severity(field, task),
    ]
    return (table for table in made if table and table.rows)


def by_corruption(field: Field, task: str, metric: Metric) -> PaperTable:
    """Every subset that was scored is in some column: with its corruption's mean, or alone."""
    whole, alone = set[Subset](), set[Subset]()
    for run in field.runs:
        scored = set(run.scored(task))
        for subset in scored - {CLEAN, MIXED}:
            (whole if scored.issuperset(subsets_of(subset.corruption)) else alone).add(subset)
    columns = [Column(("Clean",), metric, [CLEAN], "clean")]
    for subset in in_order(whole | alone):
        name = subset.corruption
        group, short = CATEGORY_OF.get(name, "other").capitalize(), _short_name(name)
        if subset in whole and subset.severity == 1:
            columns.append(Column((group, short), metric, subsets_of(name), name))
        if subset in alone:
            columns.append(
                Column((group, f"{short}-{subset.severity}"), metric, [subset], str(subset))
            )
    if any(run.count(MIXED) for run in field.runs):
        columns.append(Column(("Mixed",), metric, [MIXED], "mixed"))
    key, subsets = corrupted_scope(field, task)
    share = TASKS[task].share_behind(metric)
    if len(subsets) > 1:
        columns.append(Column((f"Mean of {len(subsets)}",), metric, subsets, key))
    if subsets:
        columns.append(Column(("RCE %",), share.rce(), subsets, "rce"))
    kind = "medians" if metric.is_error else "scores"
    return PaperTable(
        f"{task}-{metric}-by-corruption",
        "By corruption",
        metric.title,
        columns,
        rows_of(field, task, columns) + _published_rows(field, metric, columns),
        f"A corruption's figure is the mean of its five severities' {kind}. RCE is the relative "
        f"drop in {share} from clean images.",
    )


def by_category(field: Field, task: str) -> PaperTable | None:
    """A uniformly bad model has a low RCE, so the share itself stands beside it."""
    share, shared = TASKS[task].rce_base, set(field.shared_subsets(task))
    scopes = {n: SELECTORS[n] for n in (*CATEGORIES, "all") if shared.issuperset(SELECTORS[n])}
    columns = [Column((share.title, "Clean"), share, [CLEAN])] + [
        Column((heading, name.capitalize()), metric, subsets)
        for heading, metric in ((share.title, share), ("RCE %", share.rce()))
        for name, subsets in scopes.items()
    ]
    if not scopes:
        return None
    rows = rows_of(field, task, columns) + _published_rows(field, share, columns)
    remark = f"RCE is the relative drop in {share} from clean images, so lower is better."
    return PaperTable(f"{task}-by-category", "By category", "", columns, rows, remark)


def by_severity(field: Field, task: str) -> PaperTable | None:
    metric, names = TASKS[task].headline, whole_corruptions(field, task)
    if not names:
        return None
    columns = [Column(("Clean",), metric, [CLEAN])] + [
        Column(("Severity", str(level)), metric, [Subset(name, level) for name in names])
        for level in SEVERITIES
    ]
    over = f"the mean over {len(names)} corruptions" if len(names) > 1 else f"that of {names[0]}"
    remark = f"Each severity's figure is {over}."
    rows = rows_of(field, task, columns)
    return PaperTable(f"{task}-by-severity", "By severity", metric.title, columns, rows, remark)


def sizes(field: Field) -> PaperTable | None:
    def figure(values: Sequence[int | None], unit: float) -> Figure | None:
        """An ONNX model has no parameters that torch can count, so zero means unknown."""
        distinct = sorted({value / unit for value in values if value})
        return averaged(distinct) if distinct else None

    rows = []
    for entry in field.entries:
        parameters = [run.provenance.get("parameters") for run in entry.runs]
        descriptors = [run.provenance.get("descriptor_size") for run in entry.runs]
        rows.append(Row(entry.name, [figure(parameters, 1e6), figure(descriptors, 1)]))
    if not any(any(row.figures) for row in rows):
        return None
    for model in _published_recall(field):
        rows.append(
            Row(f"{model} (paper)", [*map(Figure, PUBLISHED_SIZES[model])], is_published=True)
        )
    columns = [Column(("Parameters (millions)",)), Column(("Descriptor size",), decimals=0)]
    return PaperTable("model-sizes", "Size of the models", "", columns, rows)


def whole_corruptions(field: Field, task: str) -> list[str]:
    """Those that every run has at all five severities, or only the paper's 16 if it has those."""
    shared = field.shared_subsets(task)
    names = dict.fromkeys(subset.corruption for subset in shared if subset.severity)
    whole = [name for name in names if set(shared).issuperset(subsets_of(name))]
    return list(BENCHMARK_CORRUPTIONS) if set(whole).issuperset(BENCHMARK_CORRUPTIONS) else whole


def corrupted_scope(field: Field, task: str) -> tuple[str, Sequence[Subset]]:
    """The paper's 80 if any run has them, or else the corrupted subsets that all runs have."""
    if any(set(run.scored(task)).issuperset(BENCHMARK) for run in field.runs):
        return "mean", BENCHMARK
    return "selected", [subset for subset in field.shared_subsets(task) if subset != CLEAN]


def _main_metrics(field: Field, task: str) -> PaperTable:
    """For retrieval on `mixed`, this is the paper's R@K for the -C-ALL sets."""
    scopes: dict[str, Sequence[Subset]] = {"Clean": [CLEAN]}
    if any(run.count(MIXED) for run in field.runs):
        scopes["Mixed (all)"] = [MIXED]
    if (subsets := corrupted_scope(field, task)[1]) and list(subsets) != [MIXED]:
        scopes[f"Mean of {len(subsets)} subsets" if len(subsets) > 1 else str(subsets[0])] = subsets
    measured = next(run for run in field.runs if task in run.tasks).metrics(task)
    if task == "retrieval":
        named: dict[tuple[str, ...], Metric] = {(f"R@{k}",): recall(k) for k in (1, 5, 10, "1%")}
        named |= {(metric.base.upper(),): metric for metric in measured if metric.base == "ap"}
    else:
        named = {
            (
                f"{source.removesuffix('error').strip('_') or 'position'} ({unit.symbol})",
                name,
            ): metric
            for source, unit in ERRORS.items()
            for name in ("mean", "median")
            if (metric := error_statistic(name, source)) in measured
        }
    columns = [
        Column((scope, *headings), metric, subsets)
        for scope, subsets in scopes.items()
        for headings, metric in named.items()
    ]
    title = "Recall, in percent" if task == "retrieval" else "Errors"
    return PaperTable(f"{task}-metrics", title, "", columns, rows_of(field, task, columns))


def _short_name(corruption: str) -> str:
    if corruption not in CATEGORY_OF:
        return corruption
    return _SHORT_NAMES.get(corruption, corruption.partition("_")[0].capitalize())


def _published_recall(field: Field) -> dict[str, tuple[float, ...]]:
    about = field.runs[0].provenance
    is_the_papers = (
        field.is_a_whole_real_split and not about["dataset_protocol"].keys() & NOT_THE_PAPERS
    )
    if not (is_the_papers and about["gallery_size"] == about["official_queries"]):
        return {}
    return PUBLISHED_RECALL.get(about["dataset"], {})


def _published_rows(field: Field, metric: Metric, columns: Sequence[Column]) -> list[Row]:
    """The paper gives each corruption's mean, so only means of whole corruptions follow from it."""

    def figure(recalls: Sequence[float], column: Column) -> Figure | None:
        by_name = dict(zip(("clean", *BENCHMARK_CORRUPTIONS), recalls, strict=True))
        names = {subset.corruption for subset in column.subsets}
        if not (
            names <= by_name.keys()
            and (names == {"clean"} or len(column.subsets) == 5 * len(names))
        ):
            return None
        mean = fmean(by_name[name] for name in names)
        is_rce = column.metric and column.metric.is_rce
        return Figure(100 * (1 - mean / by_name["clean"]) if is_rce else mean)

    published = _published_recall(field) if metric == recall(1) else {}
    return [
        Row(f"{model} (paper)", [figure(recalls, c) for c in columns], is_published=True)
        for model, recalls in published.items()
    ]
