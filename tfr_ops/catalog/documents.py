"""The stored format. Every path is relative to the dataset."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import Any, Literal, Self

from tfr_ops.catalog.trails import Reaches, Trail
from tfr_ops.document import Document, sha256
from tfr_ops.findings import Counts, Finding, Reject, errors_among
from tfr_ops.plan.contract import Contract, FittedOn
from tfr_ops.spec import digest
from tfr_ops.storage import Store

WHOLE = ""
"""The name of the only partition of a source that has none."""
_MAX_SHARDS_IN_ENTRY = 4
"""A small partition has one shard for each split. Beside more, one request for the manifest does not count."""


class Shard(Document):
    path: str
    split: str
    records: int
    size: int
    sha256: str
    compression: Literal["none", "gzip", "zlib"]
    index: str
    """The path of its index, whose offsets are those before compression."""
    orders: str | None = None
    """The path of its order file, which catalog/origins.py explains. Older builds have none."""
    restarts: list[int] | None = None
    """The offsets from which a compressed shard can be read, as records/restarts.py explains."""


class PlaceFile(Document):
    """Where in the source some records lie: that with the ORDER `first`, and those after it."""

    path: str
    first: int
    lines_before: int = 0
    """To be added to its lines."""


class Quarantine(Document):
    """A JSON Lines file of records that were set aside."""

    path: str
    reasons: dict[str, int]

    @property
    def records(self) -> int:
        return sum(self.reasons.values())

    @classmethod
    def write(cls, store: Store, folder: str, rejects: Sequence[Reject]) -> Self:
        data = "".join(reject.model_dump_json(exclude_none=True) + "\n" for reject in rejects).encode()
        path = f"{folder}/quarantine-{sha256(data)[:16]}.jsonl"
        store.create(path, data)
        return cls(path=path, reasons=Counter(reject.kind for reject in rejects))

    def read(self, store: Store) -> Iterator[Reject]:
        return map(Reject.model_validate_json, store.read(self.path).splitlines())


class JoinedRows(Document):
    """A file that says what some keys were joined with, and the lowest and highest of their hashes."""

    path: str
    low: int
    high: int

    def copied(self, source: Store, target: Store, build: str) -> Self:
        """This entry for a copy of its file, which is made in the build's folder."""
        path = f"builds/{build}/{self.path.rpartition('/')[2]}"
        target.create(path, source.read(self.path))
        return self.model_copy(update={"path": path})


class Joined(Document):
    """How one `join` went."""

    step: str
    features: list[str]
    """The stored features that depend on the join."""
    records: int
    unmatched: int
    is_complete: bool
    """False while the last partition of its window is still to come."""
    side_records: int = 0
    bad_side_records: int = 0
    bad_side_record: str | None = None
    """The place and the fault of the side's first bad record."""
    rows: list[JoinedRows] = []
    """What each key was joined with. It is recorded only if the side has no partitions, and either its changes are
    not applied or it holds corrections."""
    key: list[str] | None = None
    """The side's columns and their types, which the hashes of those keys depend on."""
    side: str | None = None
    """The key of a side without partitions, unless records have kept earlier values than it has."""
    checked_side: str | None = None
    """The key of a table of corrections, if this build or the one before has looked for rows that match nothing."""
    unmatched_corrections: str | None = None
    """A digest of the keys of those rows."""


class FirstConstants(Document):
    """The constants that were fitted beforehand, on all the partitions of a first run or of a rebuild."""

    path: str | None = None
    fitted_on: FittedOn | None = None

    @staticmethod
    def key(draft: str) -> str:
        return f"rebuilds/{draft}/constants.json"


class Manifest(Document):
    """A build: one partition as shards."""

    format_version: int = 1
    build: str
    conversion: str
    unforced: str | None = None
    """What `conversion` would be, had neither `run --force` nor an earlier build's joins changed it."""
    own_inputs: str | None = None
    """The key of what it read apart from sides without partitions, if there are any."""
    partition: str
    contract: Contract
    counts: Counts
    shards: list[Shard]
    quarantine: list[Quarantine]
    findings: list[Finding]
    """What the readers and the transforms found."""
    inputs: str
    """The path of the list of source objects."""
    libraries: dict[str, str]
    joins: list[Joined] | None = None
    classes: dict[str, dict[int, str]] | None = None
    """For each column of labels that the source numbers itself, the name of each number."""
    sparse: bool | None = None
    """Whether each record of the source names its own columns, as in JSON."""
    source_records: str | None = None
    """A digest of the records as they were converted, in any order."""
    source_audit: str | None = None
    """The path of what convert has observed for `validation.source`."""
    places: list[PlaceFile] | None = None
    fingerprints: list[str] | None = None
    """The paths of those files."""
    erasures: int | None = None
    """How many of the dataset's erasures it heeds."""
    trails: dict[str, Trail] | None = None
    """What each step that looks back has kept for the later partitions, by its label."""
    reaches: Reaches | None = None
    short_histories: list[str] | None = None
    """The features that look further back than the published partitions went."""

    @staticmethod
    def key(build: str) -> str:
        return f"builds/{build}/manifest.json"

    @property
    def content(self) -> str:
        """A digest of the shards and of how they read."""
        features = {name: feature.settings() for name, feature in self.contract.features.items()}
        return digest(self.shard_hashes, self.counts, features, self.contract.recipe, self.contract.constants)

    @property
    def stored(self) -> str:
        """Equal for builds that hold the same data: the same shards and counts, whatever their sources and specs."""
        # Labels are judged only once their window has closed, so that is a change even if none came.
        open_joins = [join.step for join in self.joins or () if not join.is_complete]
        # Otherwise a mistyped correction, which changes no shard, would never be reported.
        unmatched = filter(None, (join.unmatched_corrections for join in self.joins or ()))
        trails = [trail.name for trail in (self.trails or {}).values()]
        return digest(self.shard_hashes, self.counts, *open_joins, *trails, *unmatched)

    @property
    def shard_hashes(self) -> list[tuple[str, str]]:
        return [(shard.split, shard.sha256) for shard in self.shards]

    @property
    def borrows(self) -> list[str]:
        """The other builds in whose folders some of its shards or trails lie."""
        paths = [*(shard.path for shard in self.shards), *(trail.path for trail in (self.trails or {}).values())]
        return sorted({path.split("/")[1] for path in paths} - {self.build})

    @property
    def origin_files(self) -> list[tuple[str, int]]:
        """Equal for builds that say the same of where their records come from, since a hash names each such file."""
        files = [(place.path, place.lines_before) for place in self.places or ()]
        files += [(path, 0) for path in self.fingerprints or ()]
        return [(path.rpartition("/")[2], lines_before) for path, lines_before in files]

    @property
    def has_open_window(self) -> bool:
        """Whether a join still waits for the last partition of its window."""
        return not all(join.is_complete for join in self.joins or ())

    @property
    def has_unknown_classes(self) -> bool:
        """Whether records were set aside for a class that had no number."""
        return any(reason.endswith("unknown class") for reason in self.reasons)

    @property
    def reasons(self) -> Counter[str]:
        """The number of quarantined records for each reason."""
        return sum((Counter(file.reasons) for file in self.quarantine), Counter())

    @property
    def splits(self) -> dict[str, int]:
        records: dict[str, int] = {}
        for shard in self.shards:
            records[shard.split] = records.get(shard.split, 0) + shard.records
        return records


class Verdict(Document):
    """The gate's answer on one build. Its folder also holds the report and the statistics."""

    format_version: int = 1
    key: str
    created: datetime
    partition: str
    build: str
    manifest_sha256: str
    objects: str
    """A digest of the ETags of the objects that were checked."""
    checks: str
    """A digest of the spec's checks."""
    checks_off: list[str]
    findings: list[Finding]
    notes: list[str]
    """What could not be judged, such as drift with no baseline. A note neither blocks nor alerts."""
    baseline: dict[str, str]
    """The verdicts of the partitions that this one was compared with."""
    judged_by: str | None = None
    """The path of the dataset's schema at the time."""
    next_schema: str | None = None
    """The path of the schema that would also admit this build."""
    erased: int | None = None
    """How many of the records that its statistics count were erased since."""
    spec: dict[str, Any]

    @property
    def passed(self) -> bool:
        return not errors_among(self.findings)


class Acceptance(Document):
    who: str
    why: str
    mode: Literal["once", "new_normal"]

    @property
    def how(self) -> str:
        """The mode in words, to follow "accepted"."""
        return "once" if self.mode == "once" else "as the new normal"


class AcceptanceRecord(Document):
    """The last acceptance of a build. It is written before the commit, and outlasts a rollback."""

    verdict: str
    acceptance: Acceptance
    created: datetime
    is_committed: bool


class Rejection(Document):
    """The decision that a blocked build is not wanted. It outlasts the build."""

    partition: str
    verdict: str
    who: str
    why: str
    created: datetime


class Partition(Document):
    """A version's entry for one partition."""

    build: str
    manifest_sha256: str
    content: str
    stored: str | None = None
    counts: Counts
    splits: dict[str, int]
    size: int
    verdict: str
    checks: str
    checks_off: list[str] | None = None
    version: int
    """The version that first held this entry."""
    run_id: str | None = None
    accepted: Acceptance | None = None
    trails: dict[str, Trail] | None = None
    reaches: Reaches | None = None
    borrows: list[str] | None = None
    """The other builds in whose folders some of its files lie, as after an erasure."""
    shards: list[Shard] | None = None
    """Those of its manifest, if they are few."""

    @classmethod
    def of(cls, manifest: Manifest, verdict: Verdict, accepted: Acceptance | None = None) -> Self:
        """The commit fills in `version` and `run_id`."""
        return cls(
            build=manifest.build,
            manifest_sha256=verdict.manifest_sha256,
            content=manifest.content,
            stored=manifest.stored,
            counts=manifest.counts,
            splits=manifest.splits,
            size=sum(shard.size for shard in manifest.shards),
            verdict=verdict.key,
            checks=verdict.checks,
            checks_off=verdict.checks_off or None,
            version=0,
            accepted=accepted,
            trails=manifest.trails,
            reaches=manifest.reaches,
            borrows=manifest.borrows or None,
            shards=manifest.shards if len(manifest.shards) <= _MAX_SHARDS_IN_ENTRY else None,
        )


class Stamp(Document):
    """What any version's file says, and all that is left of it once `gc` has expired it."""

    format_version: int = 1
    version: int
    commit_id: str
    expired: bool = False


class Tag(Document):
    version: int


class LastRun(Document):
    """The latest verdict on a partition, published or not. It is replaced by each run, and no version names it."""

    partition: str
    verdict: str
    build: str
    passed: bool
    rebuild: str | None = None
    run_id: str | None = None
    twin: str | None = None
    """The key of another build that gave the same shards, so that no run has to make it again."""
    since: int | None = None
    """The latest version before the run listed its source. Any later one may hold newer inputs."""
    reaches: Reaches | None = None
    """What the run has looked back on."""

    def is_blocked_since(self, published: str) -> bool:
        """Whether it was blocked, with another verdict than this published one."""
        return not self.passed and self.verdict != published

    @classmethod
    def of(
        cls,
        verdict: Verdict,
        *,
        rebuild: str | None = None,
        run_id: str | None = None,
        twin: str | None = None,
        since: int | None = None,
        reaches: Reaches | None = None,
    ) -> Self:
        return cls(
            partition=verdict.partition,
            verdict=verdict.key,
            build=verdict.build,
            passed=verdict.passed,
            rebuild=rebuild,
            run_id=run_id,
            twin=twin,
            since=since,
            reaches=reaches,
        )
