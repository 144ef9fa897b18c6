"""What the options ask for, checked before any work. Every process of a run derives the same."""

import os
from pathlib import Path

import pytest

from pytest_cvgl.adapter import find_model, tasks_of
from pytest_cvgl.errors import OptionError
from pytest_cvgl.gates.assembly import assemble_gates
from pytest_cvgl.gates.baseline import aligned_baseline
from pytest_cvgl.plugin.preparation import constructor_arguments, plan_from_options
from pytest_cvgl.plugin.settings import Settings
from pytest_cvgl.results.file import parse_results, read_results_text, results_file
from pytest_cvgl.scoring.matching import choose_device
from pytest_cvgl.scoring.provenance import blank_results
from pytest_cvgl.scoring.shards import parse_shard, subsets_of_shard
from pytest_cvgl.storage import digest

_PYTESTS_OUTPUTS = {"xmlpath": "--junitxml"}


class Job:
    def __init__(self, config: pytest.Config) -> None:
        settings = Settings(config)
        settings.refuse_bypassed_ini_file()
        settings.refuse_mistyped_keys()
        self.name: str = config.getoption("cvgl_model")
        self.adapter = find_model(self.name)
        tasks_of(self.adapter)
        self.arguments = constructor_arguments(settings, self.adapter)
        self.device = choose_device(settings.text("device"))
        self.report_folder = settings.path("report")
        self.pictures = not settings.flag("no_pictures")
        self.resumes, self.stops_early = settings.flag("resume"), settings.flag("early_stop")
        self.baseline_text = self._read_baseline(config, settings.path("baseline"))

        self.plan = plan_from_options(config, self.adapter)
        results = self.results = blank_results(
            self.plan, self.name, settings.arguments("model_arg")
        )
        if self.baseline_text is not None:
            baseline = parse_results(
                self.baseline_text, f"The baseline {settings.text('baseline')}"
            )
            results.baseline = aligned_baseline(baseline, results)
        self.gates = assemble_gates(settings.all("gate"), results, results.baseline)
        given_baseline = settings.path("baseline")
        results.record = {
            "given_gates": list(map(str, settings.all("gate"))),
            "baseline": given_baseline and _from_here(given_baseline),
            "baseline_hash": self.baseline_text and digest(self.baseline_text),
        }

        self.subsets = self.plan.subsets  # those that this machine scores
        self.shard = None
        if shard := settings.text("shard"):
            self.shard = parse_shard(shard, self.plan.subsets)
            results.provenance["shard"] = list(self.shard)
            self.subsets = subsets_of_shard(self.plan.subsets, *self.shard)
        self._check_combination()

    def _read_baseline(self, config: pytest.Config, path: Path | None) -> str | None:
        if path is None:
            return None
        if hasattr(config, "workerinput"):  # which may be on another machine
            return str(config.workerinput["cvgl_baseline"])
        text = read_results_text(path)
        for option, flag in _PYTESTS_OUTPUTS.items():
            written = config.getoption(option, None)
            output = Path(os.path.expandvars(written)).expanduser() if written else None
            if output and output.exists() and output.samefile(results_file(path)):
                raise OptionError(
                    f"{flag} would overwrite the baseline, {output}. Name another file."
                )
        output = self.report_folder and self.report_folder / "results.json"
        if output and output.exists() and output.samefile(results_file(path)):
            raise OptionError(
                f"This run's report would overwrite its baseline, {output}. Give --cvgl-report "
                "another folder, and copy the new results over the baseline once you accept them."
            )
        return text

    def _check_combination(self) -> None:
        if self.stops_early and not self.gates:
            raise OptionError("--cvgl-early-stop needs a gate or a baseline to decide.")
        if self.stops_early and self.shard:
            raise OptionError("A shard cannot know when a mean is decided. Drop --cvgl-early-stop.")
        if self.shard and not self.report_folder:
            raise OptionError("A shard's results must be saved for cvgl merge. Add --cvgl-report.")


def _from_here(path: Path) -> str:
    """Relative where it can be, so that another checkout finds the same baseline."""
    return (path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path).as_posix()
