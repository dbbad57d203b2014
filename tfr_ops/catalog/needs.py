"""What versions and blocked runs still need, apart from their shards. All of it can hold values of the data."""

from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

from tfr_ops.catalog.catalog import Catalog
from tfr_ops.catalog.constants_format import has_pieces
from tfr_ops.catalog.documents import FirstConstants, LastRun, Partition, Verdict
from tfr_ops.catalog.holds import build_of, name_of_file
from tfr_ops.catalog.pages import distinct_entries
from tfr_ops.catalog.version import Version
from tfr_ops.errors import DataError
from tfr_ops.storage import NotFound, fetch_ahead


@dataclass
class Needs:
    catalog: Catalog
    builds: set[str] = field(default_factory=set)
    own_builds: set[str] = field(default_factory=set)
    """Without those that are needed only since others borrow from them."""
    pages: set[str] = field(default_factory=set)
    verdicts: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    """The paths of constants, their pieces and schemas."""
    _read_constants: set[str] = field(default_factory=set)
    stored: set[tuple[str, str | None]] = field(default_factory=set)
    """Each partition with the key of its data."""
    code_digests: set[str | None] = field(default_factory=set)

    def add_versions(self, versions: Iterable[Version]) -> None:
        accepted = set[str]()
        for version in versions:
            deque(version.retired.walk(self.pages), maxlen=0)  # The walk adds each page that it reads to `pages`.
            self.files.update(filter(None, [version.contract.constants, version.tfdv_schema]))
            self.code_digests.update(step.code_digest for step in version.contract.plan.steps)
            for name, entry in distinct_entries([version.partitions], self.pages):
                self.own_builds.add(entry.build)
                self.builds.update([entry.build, *(entry.borrows or ())])
                self.verdicts.add(entry.verdict)
                self.stored.add((name, entry.stored))
                if entry.accepted:
                    accepted.add(entry.verdict)
        # Data that was accepted once is no baseline, so later runs go on comparing with what it was compared with.
        for verdict in self._add_next_schemas(accepted):
            self.verdicts.update(verdict.baseline.values())

    def add_blocked(self, runs: list[LastRun]) -> None:
        self.own_builds.update(run.build for run in runs)
        self.builds.update(run.build for run in runs)
        for run in runs:
            with suppress(DataError, NotFound):
                manifest = self.catalog.manifest(run.build)
                self.builds.update(manifest.borrows)
                self.stored.add((run.partition, manifest.stored))
                self.code_digests.update(step.code_digest for step in manifest.contract.plan.steps)
                self.files.update(filter(None, [manifest.contract.constants]))
        self.verdicts.update(run.verdict for run in runs)
        self._add_next_schemas(run.verdict for run in runs)

    def add_draft(self, rebuild: str) -> None:
        if draft := Catalog(self.catalog.store, rebuild).latest():
            self.add_versions([draft])
        first_constants = FirstConstants.find(self.catalog.store, FirstConstants.key(rebuild))
        if first_constants and first_constants.path:
            self.files.add(first_constants.path)

    def add_constants_of_builds(self) -> None:
        """Where ids grow, each build names the constants of its own time."""
        for manifest in fetch_ahead(self.catalog.find_manifest, self.builds):
            if manifest and manifest.contract.constants:
                self.files.add(manifest.contract.constants)

    def add_pieces(self) -> None:
        """Those of the large vocabularies in the constants that are needed so far."""

        def files(path: str) -> list[str]:
            with suppress(NotFound):
                return self.catalog.constants_format.files(path)
            return []

        unread = set(filter(has_pieces, self.files)) - self._read_constants
        self._read_constants |= unread
        self.files.update(*fetch_ahead(files, unread))

    def _add_next_schemas(self, keys: Iterable[str]) -> list[Verdict]:
        """Keep the schemas that would admit these verdicts' builds as the new normal. Returns the verdicts."""
        verdicts = _verdicts(self.catalog, keys)
        self.files.update(verdict.next_schema for verdict in verdicts if verdict.next_schema)
        return verdicts


def judged_against_removed_data(catalog: Catalog, version: Version) -> list[str]:
    """The partitions whose reports quote, as their baseline, a build that the version no longer holds."""
    builds = {entry.build for entry in version.partitions.values()}
    return [
        verdict.partition
        for verdict in _verdicts(catalog, (entry.verdict for entry in version.partitions.values()))
        if not builds.issuperset(map(build_of, verdict.baseline.values()))
    ]


def quotes_other_values(catalog: Catalog, published: Version, rebuilt: Version) -> bool:
    """Whether a published build quotes the source otherwise than the one that would replace it.

    Their shards may still be equal, as when a bad record has left the side of a join.
    """

    def quotes(entry: Partition) -> object:
        with suppress(DataError, NotFound):
            manifest = catalog.manifest(entry.build)
            quarantine = [name_of_file(file.path) for file in manifest.quarantine]  # Each is named by its hash.
            return manifest.findings, quarantine, [join.bad_side_record for join in manifest.joins or ()]
        return None

    def differs(name: str) -> bool:
        old = published.partitions[name]
        new = rebuilt.partitions[name]
        return old.build != new.build and quotes(old) != quotes(new)

    return any(fetch_ahead(differs, published.partitions.keys() & rebuilt.partitions.keys()))


def _verdicts(catalog: Catalog, keys: Iterable[str]) -> list[Verdict]:
    return list(filter(None, fetch_ahead(catalog.find_verdict, keys)))
