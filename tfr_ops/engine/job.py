"""What the stages hand on to each other. It is small, and holds references only."""

from tfr_ops.catalog import LastRun
from tfr_ops.catalog.documents import FirstConstants, JoinedRows
from tfr_ops.catalog.holds import key_of
from tfr_ops.catalog.trails import Trail
from tfr_ops.document import Document
from tfr_ops.findings import Finding
from tfr_ops.plan.contract import FittedOn


class EarlierJoin(Document):
    """A join of the published build, whose side has changed since."""

    keeps: bool
    """Whether records keep the values that it gave them. If not, a difference blocks."""
    rows: list[JoinedRows] | None
    """What it joined each key with. None if it has not recorded that."""
    names: dict[str, str]
    """For each feature that the published join had too, the name that it had there."""


class Appended(Document):
    """How a rebuild applies the steps that were appended to the spec to the published shards."""

    version: int
    """The version whose builds it reads."""
    start: int
    """Their records have been through the plan's steps before this one."""
    keeps_splits: bool = False
    """Whether the split now comes among the later steps, and would assign what it has assigned."""
    fingerprinted: dict[str, str] = {}
    """The declared features that only now need fingerprints, each with its name in the shards."""
    hides_more: bool = False
    """Whether the appended steps drop or replace a value that the builds may quote."""
    fitted_on: FittedOn | None = None
    """That of the frozen constants that are kept."""

    @property
    def keeps_older_fit(self) -> bool:
        """Whether those are from other data than a rebuild from the source would fit them on."""
        return self.fitted_on is not None and self.fitted_on.inputs is None


class Job(Document):
    """One run over one partition, as ingest fixed it."""

    partition: str
    conversion: str
    """The key of the pinned inputs, the source's options and the features."""
    unforced: str | None = None
    """That key before `run --force`, `source_rules` or `earlier` changed it, if any did."""
    erasures: int = 0
    """How many erasures the dataset had. Convert leaves their records out."""
    source_rules: str | None = None
    """The key of the rules under `validation.source`, which convert observes for."""
    whole_sides: dict[str, str] = {}
    """The key of each side that has no partitions, by the label of its join."""
    own_inputs: str | None = None
    """The key of all other inputs, if there is such a side."""
    earlier: dict[str, EarlierJoin] = {}
    published_as: str | None = None
    """The conversion of the published build, if that stands for the job's inputs although its key may be another."""
    folder: str = ""
    """Where the converted parts and the transform stage's work lie."""
    keeps_parts: bool = False
    """Whether convert stores parts even where the plan would fuse it, since they are there already or are needed."""
    is_small: bool = False
    """Whether spreading its work would cost more than it saves. One unit then does all passes of the transform stage,
    with its work files on the local disk, and under Airflow one task does all stages."""
    lease: str | None = None
    since: int
    """The latest version before the source was listed. Any later one may hold newer inputs."""
    last_run: LastRun | None = None
    """The partition's last run, as it was before the source was listed."""
    base: int = 0
    """The latest version at the time, or 0. It supplies the constants, the schema and the baseline."""
    inherits: bool = False
    """Whether it builds on `base`. It does not in a first run, or where a changed spec replaces all of that data."""
    past: str | None = None
    """A key of all the trails before it, if a step looks back. Which of them it reaches depends on its records."""
    earlier_trails: dict[str, dict[str, Trail]] | None = None
    """By partition, the trails that take the place of those of `base` while constants are fitted."""
    constants: str | None = None
    """The path of the frozen constants."""
    fitted_on: FittedOn | None = None
    first_constants: FirstConstants = FirstConstants()
    """The constants to use if it inherits none."""
    unchanged: bool = False
    """Whether the version already holds this very build, judged by these very checks."""
    names_nothing: bool = False
    """Whether neither the source nor the dataset has such a partition, as when its name is mistyped. The run is
    blocked, but leaves nothing that waits for someone."""
    notes: list[Finding] = []
    """Findings on the files of the source that were left out."""
    incomplete: list[str] = []
    """The joins whose windows have not closed yet."""
    rebuild: str | None = None
    """The key of the draft that it publishes to, if it is part of a rebuild."""
    appended: Appended | None = None
    """Set if it reads the partition's published build in place of the source."""
    run_id: str | None = None
    """The Airflow run, if any."""
    dry_run: bool = False
    """Its verdict is stored, but nothing waits for it: it is neither published, announced, nor open to `accept`."""

    @property
    def dataset_base(self) -> int:
        """The dataset's version that it began on. In a rebuild, `base` is a version of the draft instead."""
        return int(key_of(self.rebuild)) if self.rebuild else self.base
