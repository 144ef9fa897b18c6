"""The test that fails a model which is no better than guessing, whatever the gates say."""

from pytest_cvgl.results.table import Results
from pytest_cvgl.subsets import CLEAN
from pytest_cvgl.tasks import TASKS
from pytest_cvgl.tasks.task import SIGNIFICANCE

# With too few queries, a perfect model could not be told from a lucky one.
_FEW_QUERIES = 20
_NEAR_MISS = 0.05  # a chance that is low, though not low enough


def no_better_than_guessing(results: Results, task: str) -> str | None:
    """Say why the clean scores cannot be trusted, if they cannot."""
    guess, count = results.guess(task), results.count(CLEAN)
    subject, metric = guess.subject or task, guess.metric or TASKS[task].headline
    if guess.chance <= SIGNIFICANCE:
        return None
    advice = (
        "Check that the weights load, that images are prepared as in training, and that "
        f"{guess.advice}."
    )
    if count < _FEW_QUERIES:
        advice = f"So few queries may be unable to show it: score at least {_FEW_QUERIES}."
    elif guess.chance < _NEAR_MISS:
        advice += " The model may also just be weak, and then more queries would let it pass."
    return (
        f"The model's {subject} is not significantly better than guessing on clean images.\n"
        f"  {metric} is {metric.show(results.figure(task, metric, [CLEAN]))} on {count:,} queries; "
        f"{guess.comparison}.\n  {guess.slip or advice}"
    )
