"""What an export says about its own files: which are data, and which must be there.

Each rule looks at the names first, so a source of another kind costs no request.
"""

import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import unquote

from tfr_ops.errors import DataError, TfrOpsError, UsageError
from tfr_ops.findings import Finding, some_of
from tfr_ops.readers.listing.shard_names import sets_of_shards
from tfr_ops.spill import Spilled, SpilledDict, spilled_set
from tfr_ops.storage import ObjectInfo, Store, fetch_ahead

_SPARK_PART = re.compile(r"(?P<sink>(?:.*?/)??)(?:[^/]+=[^/]*/)*part-\d{5}-[0-9a-f-]{36}[^/]*")
_SPARK_LOG = "_spark_metadata/"
_SPARK_BATCH = re.compile(rf"{_SPARK_LOG}(\d+)(\.compact)?")
_HIVE_FOLDERS = re.compile(r"(?<=/)([^/]+=[^/]*/)+$")
_DATABRICKS_PART = re.compile(r"(?P<folder>(?:.*/)?)part-\d{5}-tid-(?P<job>\d+)-[^/]*")
_DYNAMODB_PART = re.compile(r"(?P<export>(?:.*/)?)data/[a-z0-9]{26}\.(?:json|ion)\.gz")
_REDSHIFT_PART = re.compile(r"(?P<prefix>.*?)(?:[^/]+=[^/]*/)*\d{4}_part_\d\d[^/]*")
_REDSHIFT_NAME = re.compile(r"([^/]+=[^/]*/)*(\d{4}_part_\d\d|\d{3})(\.[\w.]+)?")
"""What follows the prefix of an unload. With PARALLEL OFF it is three digits."""
_REDSHIFT_MANIFEST = re.compile(rb'\s*\{\s*"entries"')
_TFDS_SHARD = re.compile(r"(?P<config>(?:.*/)?)(?P<version>[^/]*\d+\.\d+\.\d+[^/]*)/[^/]+")
_ANY_OF_THESE = re.compile(r"\d[-_]?of[-_]?\d|manifest$|part-\d{5}-|_part_\d\d|data/[a-z0-9]{26}\.|\d\.\d+\.\d[^/]*/")
"""One quick test, which most names of a large source fail."""
_VERSION = re.compile(r"\d+\.\d+\.\d+")


@dataclass
class Manifests:
    """Applies the rules to the objects of one partition."""

    store: Store
    is_wanted: Callable[[str], object]
    """Whether the source's uri would match a key."""
    open_folder: Callable[[str], Store]
    left_out: SpilledDict[None] = field(default_factory=spilled_set)
    _findings: list[Finding] = field(default_factory=list)

    def obey(self, objects: Sequence[ObjectInfo]) -> tuple[Sequence[ObjectInfo], list[Finding]]:
        """The objects that are data, with a note on the others and an error for any that is missing."""
        keys = Spilled(info.key for info in objects if _ANY_OF_THESE.search(info.key))
        if not keys:
            return objects, []
        self._tfds_versions(keys)
        self._spark_streams(keys)
        self._databricks_commits(keys)
        self._dynamodb_exports(keys)
        self._redshift_unloads(keys, objects)
        self._numbered_shards(key for key in keys if key not in self.left_out)
        if self.left_out:
            objects = Spilled(info for info in objects if info.key not in self.left_out)
        return objects, self._findings

    def _tfds_versions(self, keys: Sequence[str]) -> None:
        """TensorFlow Datasets keeps each version in a folder, and loads the highest that is complete."""
        folders = _grouped(_TFDS_SHARD, keys, "config", "version")
        if len(folders) < 2:
            return
        described = [place for place in folders if self.store.stat("{}{}/dataset_info.json".format(*place))]
        complete = [(config, version) for config, version in described if _VERSION.fullmatch(version)]
        newest = dict(sorted(complete, key=lambda place: tuple(map(int, place[1].split(".")))))
        others = [
            (config, version)
            for config, version in folders
            if newest.get(config, version) != version and ((config, version) in complete or "incomplete" in version)
        ]
        what = "Files of older or unfinished versions of a TensorFlow dataset"
        self._leave_out(what, (key for place in others for key in folders[place]))
        if len(newest) > 1:
            fault = f"{some_of(sorted(newest))} are different TensorFlow datasets, or different configs of one."
            self._refuse(f"{fault} Let the source's uri name one of them.")

    def _spark_streams(self, keys: Sequence[str]) -> None:
        """A streaming query leaves the files of failed tasks, and lists in its log those that count."""
        for (sink,), parts in _grouped(_SPARK_PART, keys, "sink").items():
            committed = self._spark_log(sink)
            if committed is None:
                continue
            # The log has absolute paths of where the files were written. A name alone is unique.
            names = spilled_set(map(posixpath.basename, committed))
            unlisted = (key for key in parts if posixpath.basename(key) not in names)
            self._leave_out(f"Files that {sink}{_SPARK_LOG} does not list", unlisted)
            self._require(f"{sink}{_SPARK_LOG}", self._keys_of(committed, sink), parts)

    def _spark_log(self, sink: str) -> Sequence[str] | None:
        """The paths that a sink's log lists. The source may begin inside the sink, at one of its partitions."""
        store = self.store
        root = store.uri().rstrip("/") + "/"
        try:
            if not sink and _HIVE_FOLDERS.search(root):
                store = self.open_folder(_HIVE_FOLDERS.sub("", root))
            listed = [info.key for info in store.list(sink + _SPARK_LOG)]
        except UsageError:  # The credentials need not reach above the source.
            return None
        batches = sorted((int(match[1]), key) for key in listed if (match := _SPARK_BATCH.fullmatch(key[len(sink) :])))
        if not batches:
            return None
        first = max((number for number, key in batches if key.endswith(".compact")), default=0)
        paths = Spilled[str]()
        with _reading(store.uri(sink + _SPARK_LOG)):
            for data in fetch_ahead(store.read, (key for number, key in batches if number >= first)):
                _, *lines = data.splitlines()  # The first is the log's version.
                entries = map(json.loads, lines)
                paths.extend(unquote(entry["path"]) for entry in entries if entry.get("action") != "delete")
        return paths

    def _databricks_commits(self, keys: Sequence[str]) -> None:
        """Databricks leaves the files of overwritten and of failed jobs, with markers that tell them from the rest."""
        for (folder,), parts in _grouped(_DATABRICKS_PART, keys, "folder").items():
            started = [info.key for info in self.store.list(f"{folder}_started_")]
            committed = [info.key for info in self.store.list(f"{folder}_committed_")]
            added = set[str]()
            dead = set[str]()
            for marker in committed:
                with _reading(self.store.uri(marker)):
                    commit = json.loads(self.store.read(marker))
                    added.update(folder + name for name in commit["added"])
                    dead.update(folder + name for name in commit["removed"])
            jobs = {marker.rpartition("_")[2] for marker in started + committed}
            for (job,), files in _grouped(_DATABRICKS_PART, parts, "job").items():
                if job in jobs:
                    dead.update(key for key in files if key not in added)
            self._leave_out("Files of overwritten or unfinished Databricks jobs", (key for key in parts if key in dead))

    def _dynamodb_exports(self, keys: Sequence[str]) -> None:
        for (export,), parts in _grouped(_DYNAMODB_PART, keys, "export").items():
            manifest = f"{export}manifest-files.json"
            data = self.store.read_if_exists(manifest)
            if data is not None:
                with _reading(self.store.uri(manifest)):
                    paths = [json.loads(line)["dataFileS3Key"] for line in data.splitlines() if line.strip()]
                self._follow(manifest, [f"{export}data/{posixpath.basename(path)}" for path in paths], parts)
            elif self.store.stat(f"{export}_started"):
                self._refuse(f"The export has no {manifest}, so DynamoDB has not finished it. Run again once it has.")

    def _redshift_unloads(self, keys: Sequence[str], objects: Sequence[ObjectInfo]) -> None:
        """UNLOAD with ALLOWOVERWRITE leaves the parts of an earlier, larger result."""
        prefixes = {prefix for (prefix,) in _grouped(_REDSHIFT_PART, keys, "prefix")}
        prefixes.update(key.removesuffix("manifest") for key in keys if key.endswith("manifest"))
        for prefix in sorted(prefixes):
            manifest = f"{prefix}manifest"
            below = (info.key for info in objects if info.key.startswith(prefix))
            parts = Spilled(key for key in below if _REDSHIFT_NAME.fullmatch(key, len(prefix)))
            data = self.store.read_if_exists(manifest) if parts else None
            if data is None or not _REDSHIFT_MANIFEST.match(data):
                continue
            with _reading(self.store.uri(manifest)):
                urls = [entry["url"] for entry in json.loads(data)["entries"]]
            listed = self._keys_of(urls, prefix[: prefix.rfind("/") + 1])
            if not set(listed).isdisjoint(parts):  # Otherwise it is that of another unload, or they were renamed.
                self._follow(manifest, listed, parts)

    def _keys_of(self, paths: Iterable[str], folder: str) -> Sequence[str]:
        """Where files that were written elsewhere lie now, by their `name=value` folders and their names."""
        above = _hive_folders(self.store.uri(f"{folder}name"))
        ends = (_hive_folders(path) + posixpath.basename(path) for path in paths)
        return Spilled(folder + end.removeprefix(above) for end in ends if end.startswith(above))

    def _numbered_shards(self, keys: Iterable[str]) -> None:
        for shards in sets_of_shards(keys):
            if rivals := shards.rivals():
                self._refuse(
                    f"{some_of(rivals)} are shards of several exports under one name, so records may come twice. "
                    "Delete the older export, or choose one with a glob."
                )
            else:
                self._require(f"The name {shards.example}", shards.absent(), ())

    def _follow(self, manifest: str, listed: Sequence[str], parts: Sequence[str]) -> None:
        named = set(listed)
        self._leave_out(f"Files that {manifest} does not list", (key for key in parts if key not in named))
        self._require(manifest, listed, parts)

    def _require(self, witness: str, expected: Iterable[str], present: Iterable[str]) -> None:
        """An error for the expected files that the uri asks for and does not find."""
        found = spilled_set(present)
        missing = Spilled(key for key in expected if key not in found and self.is_wanted(key))
        if missing:
            how_many = "a file is" if len(missing) == 1 else f"{len(missing):,} files are"
            self._refuse(
                f"{witness} shows that {how_many} missing: {some_of(missing)}. Wait for the export to end, or copy "
                "it again. To read a part of it on purpose, choose the files with a glob."
            )

    def _leave_out(self, what: str, keys: Iterable[str]) -> None:
        names = Spilled(keys)
        self.left_out.update((key, None) for key in names)
        self._findings += Finding.skipped(what, names)

    def _refuse(self, message: str) -> None:
        self._findings.append(Finding(check="manifest", severity="error", message=message))


def _grouped(pattern: re.Pattern[str], keys: Iterable[str], *groups: str) -> dict[tuple[str, ...], Spilled[str]]:
    """The keys that match, by what the pattern's groups hold."""
    grouped: dict[tuple[str, ...], Spilled[str]] = defaultdict(Spilled)
    for match in filter(None, map(pattern.fullmatch, keys)):
        grouped[tuple(match[group] for group in groups)].append(match.string)
    return grouped


def _hive_folders(path: str) -> str:
    """The `name=value` folders that a file lies in."""
    folders = _HIVE_FOLDERS.search(f"{posixpath.dirname(path)}/")
    return folders[0] if folders else ""


@contextmanager
def _reading(manifest: str) -> Iterator[None]:
    try:
        yield
    except TfrOpsError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise DataError(f"{manifest} says which files are data, and cannot be read. Copy it again.") from None
