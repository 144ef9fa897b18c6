"""`Evaluation`: one model being scored on one dataset."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import torch

from pytest_cvgl.datasets.records import Dataset
from pytest_cvgl.errors import CvglError, OptionError, ResourceError
from pytest_cvgl.evaluation.attempts import mark_finished, prune
from pytest_cvgl.evaluation.devices import as_current, choose_device, core_share, parse_device
from pytest_cvgl.evaluation.fingerprint import fingerprint_of
from pytest_cvgl.evaluation.openmp import idle_threads_asleep
from pytest_cvgl.evaluation.planning import make_plan
from pytest_cvgl.evaluation.probes import probe
from pytest_cvgl.evaluation.progress import Pace, Progress, no_progress
from pytest_cvgl.evaluation.provenance import blank_results, model_provenance, occasion
from pytest_cvgl.evaluation.scorer import Scorer, Stretches
from pytest_cvgl.evaluation.shards import parse_shard, subsets_of_shard
from pytest_cvgl.evaluation.starting import start
from pytest_cvgl.evaluation.store import Store, Team
from pytest_cvgl.gates.assembly import assemble_gates
from pytest_cvgl.gates.baseline import aligned_baseline, check_same_benchmark, record_of_baseline
from pytest_cvgl.gates.early_stopping import next_clean_round, next_round
from pytest_cvgl.gates.gate import Gate, checked
from pytest_cvgl.model.adapter import roles_of
from pytest_cvgl.model.calls import CheckedModel
from pytest_cvgl.model.choice import ModelChoice
from pytest_cvgl.model.generators import Generators
from pytest_cvgl.options import Options
from pytest_cvgl.results.parts import merge
from pytest_cvgl.results.provenance import Provenance
from pytest_cvgl.results.table import Record, Results
from pytest_cvgl.shortages import naming_shortages
from pytest_cvgl.storage import digest
from pytest_cvgl.subsets import CLEAN, Subset, in_order

_IMAGES_FOR_EACH_LOADER = 128  # a run with fewer would spend longer starting them
_BLOCKS_FOR_EACH_WORKER = 8
_LESS_MEMORY = "Lower --cvgl-batch-size, run fewer workers, or give the job more memory."


@dataclass
class Demand:
    """What the caller is going to ask for. Under pytest, the selected tests decide that."""

    subsets: set[Subset] = field(default_factory=set)
    cases: list[tuple[Gate, str]] = field(default_factory=list)  # for early stopping to decide
    in_full: set[Subset] = field(default_factory=set)  # these never stop early


class Evaluation:
    """Scores one model on one dataset. pytest and `evaluate` are both thin callers of this.

    Creating it checks the options, the gates and the baseline, and leaves blank `results`. The
    first call of `score` builds the model, starts the loaders and runs the self-check. Each call
    then adds subsets to the results, and `close` ends the loaders. Under xdist every process has
    an evaluation of its own, and those of one `Team` divide the work through the store.

    Scoring raises no error of ours. A subset that cannot be scored is recorded as a failure, and
    whatever would spoil every subset as a fault, after which nothing more is scored.
    """

    def __init__(
        self,
        choice: ModelChoice,
        dataset: Dataset,
        options: Options,
        baseline: Results | None = None,
        progress: Progress = no_progress,
    ) -> None:
        self.choice, self.options, self._progress = choice, options, progress
        self.team = Team()
        parse_device(options.device)
        self.plan = make_plan(dataset, options, roles_of(choice.adapter))
        results = self.results = blank_results(self.plan, choice)
        results.learn(occasion(options.label))
        results.baseline = baseline and aligned_baseline(baseline, results)
        results.record = Record(given_gates=list(options.gates)) | record_of_baseline(baseline)
        self.gates = assemble_gates(options.gates, results, results.baseline)
        if options.early_stop and not self.gates:
            raise OptionError("--cvgl-early-stop needs a gate or a baseline to decide.")
        self.subsets = self.plan.subsets  # those that this machine scores
        if options.shard:
            results.provenance["shard"] = list(parse_shard(options.shard, self.subsets))
            self.subsets = subsets_of_shard(self.subsets, *results.provenance["shard"])
        cases = [(gate, case) for gate in self.gates for case in gate.cases()]
        self.demand = Demand(set(self.subsets), cases)
        self.error: CvglError | None = None  # the first one met, with its cause
        self._notes: list[str] = []
        self._scorer: Scorer | None = None
        self._rounds_are_over = False
        self._resources = ExitStack()

    @cached_property
    def device(self) -> torch.device:
        """It is chosen late, since the main process of a distributed run may never need it."""
        return choose_device(self.options.device)

    @property
    def notes(self) -> list[str]:
        """What the user should know about how the run went, apart from its results."""
        problem = self._scorer and self._scorer.store.problem
        return [*self._notes, problem] if problem else self._notes

    @property
    def pace(self) -> Pace:
        return self._scorer.pace if self._scorer else Pace()

    def score(self, subsets: Collection[Subset] = ()) -> None:
        """Settle the clean images, and then these subsets, unless the run has a fault."""
        results, early = self.results, self.options.early_stop
        rounds_are_due = early and subsets and not self._rounds_are_over
        if results.faults or (
            all(map(results.is_settled, [CLEAN, *subsets])) and not rounds_are_due
        ):
            return
        with self._recording_faults():
            while early and not results.faults and (targets := next_clean_round(results)):
                self._reach(targets)
            self._settle([CLEAN])
            # All the gates' rounds are scored at once, since a mean needs all of its subsets.
            while early and subsets and (targets := self._next_round()):
                self._reach(targets)
            self._settle(subsets)

    def model_for_tests(self) -> CheckedModel:
        """A second instance of the model, through which no test can change the scores."""
        return self._built()

    def close(self) -> None:
        """End the loaders, restore the model's modes, and tidy the store."""
        self._resources.close()
        root = Path(self.team.root)
        if all(map(self.results.is_settled, self.subsets)):
            mark_finished(root, self.team.run)
        prune(root)

    def _next_round(self) -> dict[Subset, int]:
        demand, results = self.demand, self.results
        targets = next_round(demand.cases, results, demand.subsets, demand.in_full)
        self._rounds_are_over = not targets
        return {} if results.faults else targets

    def _settle(self, subsets: Collection[Subset]) -> None:
        """Score in full. Subsets of the same sweep come along if they are in demand."""
        results, total = self.results, len(self.plan.queries)
        # A worker that shares no store would repeat what another one is asked for.
        looks_ahead = not (self.team.is_remote or self.options.early_stop)
        likely = in_order({*subsets, *(self.demand.subsets if looks_ahead else ())})
        for subset in in_order(subsets):
            if not (results.is_settled(subset) or results.faults):
                sweep_of = self._scorer_once_started().sweep_of
                unsettled = [other for other in likely if not results.is_settled(other)]
                now = [other for other in unsettled if sweep_of(other) == sweep_of(subset)]
                later = [other for other in unsettled if sweep_of(other) > sweep_of(subset)]
                # Every worker would load the same next unit, which is wasteful in a short sweep.
                is_short = len(self.plan.blocks) < _BLOCKS_FOR_EACH_WORKER * (self.team.size - 1)
                then = dict.fromkeys([] if is_short else later, range(total))
                self._reach(dict.fromkeys(now, total), then)

    def _reach(self, targets: Mapping[Subset, int], then: Stretches | None = None) -> None:
        """Bring each subset up to its number of queries."""
        results, scorer = self.results, self._scorer_once_started()
        wanted = {subset: range(results.count(subset), end) for subset, end in targets.items()}
        for stretches in scorer.by_gallery(wanted):
            if facts := scorer.encode_gallery_for(stretches):
                results.learn(facts)
                self._check_baseline()
            merge(results, scorer.parts(stretches, then or {}))
            self._check_baseline()
        self.error = self.error or next(iter(scorer.errors.values()), None)
        if CLEAN in results.failures:
            results.add_fault(results.failures[CLEAN])
        if results.failures:
            scorer.store.mark_broken()

    def _scorer_once_started(self) -> Scorer:
        self._scorer = self._scorer or self._start()
        return self._scorer

    def _start(self) -> Scorer:
        plan, provenance, keep = self.plan, self.results.provenance, self._resources
        cores, threads = core_share(self.team.size), torch.get_num_threads()
        if threads > cores:  # torch would take every core that it can see
            torch.set_num_threads(cores)
            keep.callback(torch.set_num_threads, threads)
        model = self._built()
        keep.callback(model.modes.restore)
        # The probe also loads Numba's kernels, so that forked loaders start with them.
        provenance |= model_provenance(model, self.choice) | probe(plan, cores)
        self._check_baseline()
        identity = fingerprint_of(plan, provenance, self.choice, model.model)

        images = len(plan.queries) * len(self.demand.subsets) + len(plan.dataset.gallery)
        usual = min(cores, max(2, images // _IMAGES_FOR_EACH_LOADER))
        started = start(
            plan, model, usual if self.options.loaders is None else self.options.loaders
        )
        keep.callback(started.loaders.close)
        keep.enter_context(idle_threads_asleep(self.device))
        self.results.learn(Provenance(draws_random_numbers=started.draws, pose=model.pose_fields))
        self._check_baseline()
        self._check_gates()
        self._notes += filter(None, [started.note])

        job = digest(Path.cwd(), self.choice.name, self.options.shard)
        store = Store(
            self.team, replace(identity, answers=started.answers), job, self.options.resume
        )
        keep.callback(store.close)
        scorer = Scorer(plan, model, started, store, self._progress)
        keep.callback(scorer.discard_spent_galleries)
        self._notes += [scorer.resume_note(self.subsets)] if self.options.resume else []
        return scorer

    def _built(self) -> CheckedModel:
        self._resources.enter_context(as_current(self.device))
        return CheckedModel(
            self.choice.built(), self.device, self.plan.seed, self.plan.dataset.query_view
        )

    def _check_baseline(self) -> None:
        if self.results.baseline:
            check_same_benchmark(self.results.baseline, self.results)

    def _check_gates(self) -> None:
        """Refuse a gate on a heading or a confidence that the model has turned out to lack."""
        for gate in self.gates:
            try:
                checked(gate, self.results)
            except OptionError as error:
                raise OptionError(f"In the gate {gate.text!r}:\n  {error}") from None

    @contextmanager
    def _recording_faults(self) -> Iterator[None]:
        try:
            with naming_shortages("Scoring", _LESS_MEMORY), Generators(self.device).restored():
                yield
        except CvglError as error:
            self.error = self.error or error
            self.results.add_fault(str(error))
            if self._scorer and not isinstance(error, ResourceError):
                self._scorer.store.mark_broken()
            self._resources.close()
        except BaseException as error:  # such as Ctrl-C, or the limit of pytest-timeout
            if not isinstance(error, KeyboardInterrupt):
                self.results.add_fault(f"Scoring was stopped by {error!r}.")
            self._resources.close()
            raise
