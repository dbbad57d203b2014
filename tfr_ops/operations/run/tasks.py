"""The tasks of a run, and what each returns. All are JSON documents, so a task can be performed in any process.

started = IngestTask(...)                       then a WorkTask for each of its shares
for stage in ("transform", "validate"):
    planned = PlanTask(state, stage, 1, 2 ...)  then a WorkTask for each share, until one is the last
outcome = ValidateTask(state)
review = ReviewTask(state)                      if that is blocked and someone is asked, then a DecideTask
outcome = PublishTask(state, outcome.verdict)
outcome = DependentsTask(state)                 if a step looks back
"""

from datetime import datetime
from typing import Annotated, ClassVar, Generic, Literal, TypeVar

from pydantic import Field

from tfr_ops.alerts.links import Pages
from tfr_ops.catalog import WHOLE
from tfr_ops.catalog.documents import FirstConstants
from tfr_ops.document import Document
from tfr_ops.engine.job import Appended, Job
from tfr_ops.report.result import RunResult

StageName = Literal["convert", "transform", "validate"]
Choice = Literal["once", "new_normal", "reject"]
Reply = TypeVar("Reply", bound=Document)


class RunState(Document):
    """What a run was asked for, and what its ingest fixed. Airflow keeps it in an XCom."""

    run_id: str | None = None
    max_shares: int = 1
    """How many tasks a pass may be spread over."""
    spec_key: str = ""
    """A key of the spec at ingest."""
    job: Job | None = None
    """The job of a run over one partition."""
    draft: str | None = None
    """The draft of a rebuild."""
    appended: Appended | None = None
    """Set if the rebuild applies appended steps to published shards."""
    from_source: tuple[str, ...] = ()
    """The partitions that it reads from the source all the same."""
    added: tuple[str, ...] = ()
    """Partitions that the rebuild takes besides the published ones."""
    refit: bool = False
    """Whether the rebuild fits on the newest partitions."""
    constants: FirstConstants | None = None
    """The constants that a first run has fitted on all its partitions."""
    force: bool = False
    """Whether to do the work again although its keys are unchanged."""
    holds_alerts: bool = False
    """Whether Airflow sends its alerts later, in the digest of a backfill."""
    pages: Pages | None = None
    """The pages that its alerts link to."""
    keeps_stages_apart: bool = False
    """Whether stages have machines of their own, so that even a small job needs a task for each."""

    @property
    def is_local(self) -> bool:
        """Whether one process performs all the tasks."""
        return self.max_shares == 1

    def appended_for(self, partition: str | None) -> Appended | None:
        return None if (partition or WHOLE) in self.from_source else self.appended

    @property
    def unchanged(self) -> bool:
        return self.job is not None and self.job.unchanged

    @property
    def has_passes(self) -> bool:
        """False if there is nothing to do, or so little that all of it is left to the ValidateTask."""
        if self.job is None:
            return True
        return not self.job.unchanged and (self.keeps_stages_apart or not self.job.is_small)


class Share(Document):
    """One task's part of a pass: a range of units, or in a rebuild some partitions."""

    label: str
    folder: str = ""
    first: int = 0
    last: int = 0
    partitions: tuple[str | None, ...] = ()
    goes_on: bool = False
    """Whether its task also helps with all later passes of the stage, which have no tasks of their own."""


class Started(Document):
    state: RunState
    shares: list[Share]
    """The shares of the convert stage."""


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
    cause: str | None = None
    """Why it is blocked, where `result` does not say."""
    was_decided: bool = False
    """Whether the run was blocked at first, and so has told of its findings already."""
    is_acceptable: bool = False
    """Whether it is blocked, and someone could vouch for all that is."""


class Question(Document):
    """A blocked partition that someone can decide on."""

    result: RunResult
    key: str
    """What an answer has to name, to hold for it."""
    judged: datetime


class Review(Document):
    questions: list[Question] = []
    is_being_published: bool = False
    """Whether another run has passed the partition, and has not committed it yet."""


class Task(Document, Generic[Reply]):
    reply: ClassVar[type[Document]]


class IngestTask(Task[Started]):
    """Pins the source's objects, or plans a rebuild."""

    reply = Started
    kind: Literal["ingest"] = "ingest"
    state: RunState = RunState()
    partition: str | None = None
    rebuild: bool = False


class PlanTask(Task[Planned]):
    """Finds the next pass of a stage. `number` counts that stage's passes from 1."""

    reply = Planned
    kind: Literal["plan"] = "plan"
    state: RunState
    stage: StageName
    number: int = 1
    is_final: bool = False
    """Whether the DAG has no further task that plans a pass of this stage."""


class WorkTask(Task[Done]):
    reply = Done
    kind: Literal["work"] = "work"
    state: RunState
    stage: StageName
    share: Share


class ValidateTask(Task[Outcome]):
    """Does whatever is left of all stages, and gives the verdict. If that blocks, it also alerts."""

    reply = Outcome
    kind: Literal["validate"] = "validate"
    state: RunState


class ReviewTask(Task[Review]):
    """Finds what is still to be decided in a run that was blocked. Others may have decided or judged it since."""

    reply = Review
    kind: Literal["review"] = "review"
    state: RunState


class DecideTask(Task[Done]):
    """Accepts or rejects verdicts. After a new normal, it judges again all else that is blocked."""

    reply = Done
    kind: Literal["decide"] = "decide"
    state: RunState
    verdicts: list[str]
    choice: Choice
    who: str
    why: str


class PublishTask(Task[Outcome]):
    reply = Outcome
    kind: Literal["publish"] = "publish"
    state: RunState
    verdict: str | None = None
    is_watched: bool = False
    """Whether another DAG announces the versions that the command makes."""


class LateSidesTask(Task[Outcome]):
    """Runs again the earlier partitions whose joins may have got more since: those whose windows reach this one."""

    reply = Outcome
    kind: Literal["late sides"] = "late sides"
    state: RunState


class DependentsTask(Task[Outcome]):
    """Runs again the partitions that have looked back on something which has changed since."""

    reply = Outcome
    kind: Literal["dependents"] = "dependents"
    state: RunState
    is_retry: bool = False
    """Whether an earlier try may have committed some, and died before its asset event."""


AnyTask = Annotated[
    DependentsTask
    | LateSidesTask
    | IngestTask
    | PlanTask
    | WorkTask
    | ValidateTask
    | ReviewTask
    | DecideTask
    | PublishTask,
    Field(discriminator="kind"),
]
