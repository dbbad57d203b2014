"""Finding and committing versions, and reading what they name."""

import json
import random
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, NamedTuple, Self
from urllib.parse import quote, unquote

from tfr_ops.catalog.constants_format import ConstantsFormat
from tfr_ops.catalog.documents import (
    AcceptanceRecord,
    LastRun,
    Manifest,
    Partition,
    Rejection,
    Shard,
    Stamp,
    Tag,
    Verdict,
)
from tfr_ops.catalog.holds import (
    claiming,
    is_file_marked,
    is_marked_for_deletion,
    key_of,
    path_by_hash,
)
from tfr_ops.catalog.parsed import D, ParsedDocuments
from tfr_ops.catalog.version import Change, Version, VersionFormat
from tfr_ops.document import sha256
from tfr_ops.errors import DataError, StoreError, UsageError, suggest
from tfr_ops.findings import Reject
from tfr_ops.storage import NotFound, Store, StoreAccess, fetch_ahead, open_store

FORCED = "forced/"
_MAX_HINT_DIGITS = 18
"""A longer hint would not fit an int64, and so is damaged."""
_MAX_STUB_BYTES = 200
"""The stub of an expired version is smaller than this, so a larger file need not be parsed twice."""
_MAX_COMMIT_ATTEMPTS = 1000
_BACKOFF_SECONDS = 0.01
"""The longest wait after a lost race grows by this with each attempt, up to _MAX_BACKOFF_SECONDS."""
_MAX_BACKOFF_SECONDS = 0.5


class Commit(NamedTuple):
    version: Version
    is_new: bool
    """False if there was nothing to change, so that `version` is the one that was the latest already."""


class ExpiredVersion(UsageError):
    """`gc` has removed the version that was asked for."""


class Catalog:
    """One dataset. With `rebuild`, its versions are that rebuild's drafts, which no reader sees."""

    PROBE = "tfr-ops.txt"
    METRICS_TABLE = "history.json"
    REHEARSAL = "rehearsal"
    """A word in the key of a draft that is never committed. It records its runs apart, where nobody is asked."""

    def __init__(self, store: Store, rebuild: str | None = None) -> None:
        self.store = store
        self.rebuild = rebuild
        self._log = f"rebuilds/{rebuild}/" if rebuild else ""
        self._runs = f"{self._log}runs/" if self.REHEARSAL in self._log else "runs/"
        self._versions = VersionFormat(store, f"{self._log}pages/")
        self.constants_format = ConstantsFormat(store)
        self.parsed = ParsedDocuments()

    @classmethod
    def open(cls, uri: str, access: StoreAccess | None = None, options: Mapping[str, Any] | None = None) -> Self:
        return cls(open_store(uri, access or StoreAccess.from_environment("destination"), options))

    @property
    def uri(self) -> str:
        return self.store.uri()

    def version_key(self, number: int) -> str:
        return f"{self._log}versions/{number:08d}.json"

    def latest_number(self) -> int:
        """0 if there is no version. Numbers have no gaps, so probing from the hint finds the last one."""
        hint = (self.store.read_if_exists(f"{self._log}latest") or b"").strip()
        known = int(hint) if hint.isdigit() and len(hint) <= _MAX_HINT_DIGITS else 0
        if known and not self._exists(known):
            known = 0
        stride = 1
        while self._exists(known + stride):
            known += stride
            stride *= 2
        while stride > 1:
            stride //= 2
            if self._exists(known + stride):
                known += stride
        return known

    def _exists(self, number: int) -> bool:
        return self.store.stat(self.version_key(number)) is not None

    def latest(self) -> Version | None:
        expired = 0
        while (number := self.latest_number()) > expired:
            if version := self.find_version(number):
                return version
            expired = number  # There must be a later one by now.
        if number:
            raise DataError(f"{self.store.uri(self.version_key(number + 1))} is missing. Restore it from a backup.")
        return None

    def find_version(self, number: int) -> Version | None:
        """The version with this number, or None if `gc` has expired it."""
        key = self.version_key(number)
        data = self.store.read(key)
        uri = self.store.uri(key)
        if len(data) < _MAX_STUB_BYTES and Stamp.from_bytes(data, uri).expired:
            return None
        return self._versions.parse(data, uri)

    def version(self, which: int | str | None = None) -> Version:
        """The version with this number or tag, or the latest. It is an error if there is none."""
        if which is not None:
            number = int(which) if re.fullmatch(r"-?[0-9]{1,18}", str(which)) else self.tagged(str(which))
            with suppress(NotFound):
                if version := self.find_version(number):
                    return version
                raise ExpiredVersion(
                    f"Version {number} of {self.uri} was removed by gc. A tag keeps a version for good."
                )
        latest = self.latest()
        if latest is None:
            raise UsageError(
                f"{self.uri} has no published version. A dataset lies at <destination>/<name>; `tfr-ops run` makes it."
            )
        if which is not None:
            raise UsageError(f"{self.uri} has no version {which}. The latest is {latest.version}.")
        return latest

    def require_version(self) -> None:
        """Raise a UsageError if nothing is published here, as when the path is no dataset."""
        self.version()

    def history(self, start: int = 1, end: int | None = None) -> Iterator[Version]:
        """Every version that `gc` has left, the oldest first."""
        return filter(None, fetch_ahead(self.find_version, range(start, end or self.latest_number() + 1)))

    def kept_numbers(self) -> list[int]:
        """The numbers of the versions that `gc` has left, in order. It lists their files, and reads none."""
        files = self.store.list(f"{self._log}versions/")
        return sorted(int(PurePosixPath(info.key).stem) for info in files if info.size >= _MAX_STUB_BYTES)

    @staticmethod
    def tag_key(name: str) -> str:
        return f"tags/{quote(name, safe='')}.json"

    def tagged(self, name: str) -> int:
        if tag := Tag.find(self.store, self.tag_key(name)):
            return tag.version
        raise UsageError(f'{self.uri} has no tag "{name}". {suggest(name, self.tags())}')

    def tags(self) -> dict[str, int]:
        names = sorted(info.key.removeprefix("tags/").removesuffix(".json") for info in self.store.list("tags/"))
        tags = fetch_ahead(lambda name: Tag.find(self.store, self.tag_key(name)), names)
        return {name: tag.version for name, tag in zip(names, tags, strict=True) if tag}

    def require_create_only_writes(self) -> None:
        """Some servers accept `If-None-Match` and ignore it. There, concurrent commits would erase each other."""
        if all(self.store.create(self.PROBE, b"This is a tfr-ops dataset.\n") for _ in range(3)):
            raise UsageError(
                f"The store of {self.uri} ignores conditional writes (If-None-Match), so versions would not be safe "
                "there. Use AWS S3, GCS, Azure, a current MinIO, or another store that honours them."
            )

    def commit(self, decide: Callable[[Version | None], Change | None]) -> Commit:
        """Store the latest version with the change that `decide(latest)` returns, or nothing if it returns None.

        The create-only write of the version's file is the commit. If another writer takes the number first,
        `decide` is asked again, on top of that writer's version.
        """
        self.require_create_only_writes()
        for attempt in range(_MAX_COMMIT_ATTEMPTS):
            latest = self.latest()
            if (change := decide(latest)) is None:
                assert latest is not None
                return Commit(latest, is_new=False)
            version, pages = self._versions.apply(latest, change)
            key = self.version_key(version.version)
            data = version.to_bytes()
            with claiming(self.store, change.claims(latest, self.constants_format.files), key):
                list(fetch_ahead(lambda page: self.store.create(*page), pages.items()))
                won = self.store.create(key, data) or Stamp.load(self.store, key).commit_id == version.commit_id
            if won:
                with suppress(StoreError):  # The commit stands; a stale hint only costs readers a few probes.
                    self.store.write(f"{self._log}latest", f"{version.version}\n".encode())
                return Commit(version, is_new=True)
            time.sleep(random.uniform(0, min(_BACKOFF_SECONDS * attempt, _MAX_BACKOFF_SECONDS)))
        raise StoreError(
            f"{self.uri}: other writers took each of {_MAX_COMMIT_ATTEMPTS:,} version numbers first. Run again."
        )

    def manifest(self, build: str, expected_sha256: str | None = None) -> Manifest:
        key = Manifest.key(build)
        data = self.store.read(key)
        if expected_sha256 is not None and sha256(data) != expected_sha256:
            raise DataError(f"{self.store.uri(key)} does not match the hash recorded for it. Restore it from a backup.")
        return self.parsed.parse(Manifest, data, self.store.uri(key))

    def find_manifest(self, build: str) -> Manifest | None:
        """None if the build is unfinished, or `gc` has removed it."""
        return Manifest.find(self.store, Manifest.key(build))

    def find(self, kind: type[D], key: str) -> D | None:
        """As `kind.find`, for a document that is slow to parse and often read."""
        data = self.store.read_if_exists(key)
        return None if data is None else self.parsed.parse(kind, data, self.store.uri(key))

    def manifest_of(self, version: Version, partition: str) -> Manifest:
        entry = version.partitions[partition]
        return self.manifest(entry.build, entry.manifest_sha256)

    def shards_of(self, entry: Partition) -> list[Shard]:
        """The shards of an entry's build. The manifest is read only if the entry does not list them."""
        return self.manifest(entry.build, entry.manifest_sha256).shards if entry.shards is None else entry.shards

    def shards_of_each(self, entries: Collection[Partition]) -> Iterator[list[Shard]]:
        needs_requests = any(entry.shards is None for entry in entries)
        return fetch_ahead(self.shards_of, entries) if needs_requests else map(self.shards_of, entries)

    def inputs(self, manifest: Manifest) -> Iterator[dict[str, Any]]:
        """The `key`, `size` and `etag` of each object that the build read, and the `side` if it was a join's."""
        rest = b""
        for block in self.store.stream(manifest.inputs):
            *lines, rest = (rest + block).split(b"\n")
            yield from map(json.loads, lines)

    def can_keep(self, published: Partition, build: str) -> bool:
        """Whether a published build may stand in for another with the same shards.

        It may not if it is damaged, or if its quarantine holds other records, which would misdescribe the source.
        Nor if the other was forced, and knows better where the records come from.
        """
        if self.is_marked(published.build):
            return False
        if published.build == build:
            return True
        with suppress(DataError, NotFound, ValueError):
            if self._renews_origins(published.build, build):
                return False
            has_quarantine = published.counts.quarantined
            return not has_quarantine or self._quarantine_digest(published.build) == self._quarantine_digest(build)
        return False

    def _renews_origins(self, published: str, build: str) -> bool:
        manifest = self.manifest(build)
        is_forced = manifest.unforced and self.store.stat(self.forced_key(manifest.unforced))
        return bool(is_forced) and manifest.origin_files != self.manifest(published).origin_files

    @staticmethod
    def forced_key(inputs: str) -> str:
        return FORCED + inputs

    def forced_salt(self, inputs: str) -> bytes | None:
        """What `run --force` has added to the key of these inputs."""
        return self.store.read_if_exists(self.forced_key(inputs))

    def is_marked(self, build: str) -> bool:
        return is_marked_for_deletion(self.store, build)

    def _quarantine_digest(self, build: str) -> int:
        """A digest of the quarantined records. Neither their files nor the wording of their messages affects it."""
        rejects = (reject for file in self.manifest(build).quarantine for reject in file.read(self.store))
        facts = ((bad.file, bad.line, bad.index, bad.record or bad.reason) for bad in rejects)
        return sum(int(sha256(json.dumps(fact).encode())[:16], 16) for fact in facts)

    def quarantine_examples(self, manifest: Manifest, each: int = 3) -> dict[str, list[Reject]]:
        """The first few quarantined records for each reason."""
        examples: dict[str, list[Reject]] = {}
        for file in manifest.quarantine:
            if any(len(examples.get(reason, ())) < each for reason in file.reasons):
                for reject in file.read(self.store):
                    if len(examples.setdefault(reject.kind, [])) < each:
                        examples[reject.kind].append(reject)
        return examples

    @staticmethod
    def verdict_key(verdict: str, file: str = "verdict.json") -> str:
        return f"verdicts/{verdict}/{file}"

    def verdict(self, key: str) -> Verdict:
        return Verdict.load(self.store, self.verdict_key(key))

    def find_verdict(self, key: str) -> Verdict | None:
        """The verdict with this key, or None if `gc` has removed it."""
        return Verdict.find(self.store, self.verdict_key(key))

    def report_uri(self, verdict: str) -> str:
        return self.store.uri(self.verdict_key(verdict, "report.html"))

    def put(self, folder: str, suffix: str, data: bytes) -> str:
        """Store a small object under the hash of its bytes, and return its path."""
        key = path_by_hash(self.store, folder, suffix, data)
        self.store.create(key, data)
        return key

    def constants(self, path: str | None) -> dict[str, Any]:
        return self.constants_format.read(path) if path else {}

    def put_constants(self, constants: dict[str, Any]) -> str:
        return self.constants_format.put(constants)

    def are_constants_marked(self, path: str | None) -> bool:
        """Whether `gc` has marked these constants or one of their pieces, so that no commit can bring them."""
        if path is None or is_file_marked(self.store, path):
            return path is not None
        _, *pieces = self.constants_format.files(path)
        return any(fetch_ahead(lambda piece: is_file_marked(self.store, piece), pieces))

    def record_run(self, run: LastRun) -> None:
        self.store.write(self._run_key(run.partition), run.to_bytes())

    def last_run(self, partition: str) -> LastRun | None:
        return self._read_run(self._run_key(partition))

    def last_runs(self) -> list[LastRun]:
        runs = fetch_ahead(lambda info: self._read_run(info.key), self.store.list(self._runs))
        return sorted(filter(None, runs), key=lambda run: run.partition)

    def judged_partitions(self) -> dict[str, float]:
        """When each partition was last judged. It lists their records, and reads none."""
        files = self.store.list(self._runs)
        return {unquote(info.key.partition("=")[2].removesuffix(".json")): info.modified for info in files}

    def _read_run(self, key: str) -> LastRun | None:
        """A damaged record counts as none, since the partition's next run replaces it. `verify` reports it."""
        with suppress(DataError):
            return LastRun.find(self.store, key)
        return None

    def forget_run(self, partition: str) -> None:
        self.store.delete([self._run_key(partition)])

    @staticmethod
    def rejection_key(build: str) -> str:
        return f"rejections/{key_of(build)}.json"

    def rejection(self, build: str) -> Rejection | None:
        return Rejection.find(self.store, self.rejection_key(build))

    @staticmethod
    def acceptance_key(build: str) -> str:
        return f"acceptances/{key_of(build)}.json"

    def acceptance(self, build: str) -> AcceptanceRecord | None:
        return AcceptanceRecord.find(self.store, self.acceptance_key(build))

    def _run_key(self, partition: str) -> str:
        return f"{self._runs}partition={quote(partition, safe='')}.json"
