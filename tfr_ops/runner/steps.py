"""The steps of a run, and what each returns. All are JSON documents, so a step can run in any process.

started = IngestStep(...)                       then a WorkStep for each of its shares
for stage in ("transform", "validate"):
    planned = PlanStep(state, stage, 1, 2 ...)  then a WorkStep for each share, until one is the last
outcome = ValidateStep(state)
outcome = PublishStep(state, outcome.verdict)   unless it is blocked and nobody accepts it
"""

from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, ClassVar, Generic, Literal, TypeVar

from pydantic import AliasChoices, Field

from tfr_ops.catalog import Acceptance
from tfr_ops.catalog.decisions import reject
from tfr_ops.document import Document
from tfr_ops.stages.job import FirstConstants, Job
from tfr_ops.stages.result import RunResult

if TYPE_CHECKING:
    from tfr_ops.runner.jobs import Runner

StageName = Literal["convert", "transform", "validate"]
Reply = TypeVar("Reply", bound=Document)


class RunState(Document):
    """What a run was asked for, and what its ingest fixed. Airflow keeps it in an XCom."""

    run_id: str | None = None
    max_shares: int = Field(default=1, validation_alias=AliasChoices("max_shares", "most_tasks"))
    """How many tasks a pass may be spread over."""
    recipe: str = ""
    """A key of the spec at ingest."""
    job: Job | None = None
    """That of a run over one partition."""
    draft: str | None = None
    """That of a rebuild."""
    added: tuple[str, ...] = ()
    """Partitions that the rebuild takes besides the published ones."""
    refit: bool = False
    """Whether the rebuild fits on the newest partitions."""
    constants: FirstConstants | None = None
    """Those that a first run has fitted on all its partitions."""
    force: bool = False
    """Whether to do the work again although its keys are unchanged."""
    holds_alerts: bool = False
    """Whether Airflow sends its alerts later, in the digest of a backfill."""
    is_small: bool = False
    """Whether all work is left to the validate step, since a task and a process for each pass would cost more."""

    @property
    def is_local(self) -> bool:
        """Whether one process runs all the steps."""
        return self.max_shares == 1

    @property
    def unchanged(self) -> bool:
        return self.job is not None and self.job.unchanged


class Share(Document):
    """One task's part of a pass: a range of units, or in a rebuild some partitions."""

    label: str
    folder: str = ""
    first: int = 0
    last: int = 0
    partitions: tuple[str | None, ...] = ()


class Started(Document):
    state: RunState
    shares: list[Share]
    """Those of the convert stage."""


class Planned(Document):
    shares: list[Share] = []
    last: bool = True
    """Whether no later pass, of this stage or the next, will need tasks of its own."""


class Done(Document):
    pass


class Outcome(Document):
    status: Literal["passed", "blocked", "published", "unchanged"]
    verdict: str | None = None
    version: int | None = None
    result: RunResult | None = None
    """None for a rebuild, and for a build that has passed and is not published yet."""
    awaits_window: bool = False
    """Whether training does not see what was published yet, since the window of a join is open."""


class Step(Document, Generic[Reply]):
    reply: ClassVar[type[Document]]

    @abstractmethod
    def run(self, runner: "Runner") -> Reply: ...


class IngestStep(Step[Started]):
    """Pins the source's objects, or plans a rebuild."""

    reply = Started
    kind: Literal["ingest"] = "ingest"
    state: RunState = RunState()
    partition: str | None = None
    rebuild: bool = False

    def run(self, runner: "Runner") -> Started:
        return runner.open(self.state, rebuild=self.rebuild).ingest(self.partition)


class PlanStep(Step[Planned]):
    """Finds the next pass of a stage. `number` counts that stage's passes from 1."""

    reply = Planned
    kind: Literal["plan"] = "plan"
    state: RunState
    stage: StageName
    number: int = 1

    def run(self, runner: "Runner") -> Planned:
        return runner.open(self.state).plan(self.stage, self.number)


class WorkStep(Step[Done]):
    reply = Done
    kind: Literal["work"] = "work"
    state: RunState
    stage: StageName
    share: Share

    def run(self, runner: "Runner") -> Done:
        runner.open(self.state).work(self.stage, self.share)
        return Done()


class ValidateStep(Step[Outcome]):
    """Does whatever is left of all stages, and gives the verdict. If that blocks, it also alerts."""

    reply = Outcome
    kind: Literal["validate"] = "validate"
    state: RunState

    def run(self, runner: "Runner") -> Outcome:
        return runner.open(self.state).validate()


class ReviewStep(Step[Outcome]):
    """Fetches a blocked verdict for the person who decides on it."""

    reply = Outcome
    kind: Literal["review"] = "review"
    verdict: str

    def run(self, runner: "Runner") -> Outcome:
        dataset = runner.context.dataset
        result = RunResult.of_verdict("blocked", dataset, None, dataset.verdict(self.verdict))
        return Outcome(status="blocked", verdict=self.verdict, result=result)


class RejectStep(Step[Done]):
    reply = Done
    kind: Literal["reject"] = "reject"
    verdict: str
    who: str
    why: str

    def run(self, runner: "Runner") -> Done:
        dataset = runner.context.dataset
        reject(dataset, dataset.verdict(self.verdict), self.who, self.why)
        return Done()


class PublishStep(Step[Outcome]):
    reply = Outcome
    kind: Literal["publish"] = "publish"
    state: RunState
    verdict: str | None = None
    acceptance: Acceptance | None = None

    def run(self, runner: "Runner") -> Outcome:
        # An accepted build is published as it was judged, even if the spec or tfr-ops has changed while it waited.
        state = self.state.model_copy(update={"recipe": ""}) if self.acceptance else self.state
        return runner.open(state).publish(self.verdict, self.acceptance)


class LateSidesStep(Step[Outcome]):
    """Runs again the earlier partitions whose joins may have got more since: those whose windows reach this one."""

    reply = Outcome
    kind: Literal["late sides"] = "late sides"
    state: RunState

    def run(self, runner: "Runner") -> Outcome:
        from tfr_ops.runner.local import run_late_sides

        return run_late_sides(runner, self.state)


AnyStep = Annotated[
    LateSidesStep | IngestStep | PlanStep | WorkStep | ValidateStep | ReviewStep | RejectStep | PublishStep,
    Field(discriminator="kind"),
]
