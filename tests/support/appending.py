"""A dataset of some days to which steps are appended, and its comparison with one that is made from the source."""

from collections import Counter
from contextlib import contextmanager
from pathlib import Path

from tests.support.events import FEATURES, HISTORY, as_csv, day, events
from tests.support.project import Project
from tfr_ops.catalog.origins import read_fingerprints

FROM_SHARDS = "The appended steps are applied to the published shards."
SECRET = "someone@example.org"
CODE = """
import pyarrow as pa, pyarrow.compute as pc
def double(table):
    return table.append_column("twice", pc.multiply(table["id"], 2))
def rank(table):
    return table.append_column("rank", pa.array(range(len(table))))
def repeat(table):
    return pa.concat_tables([table, table])
"""
STEPS = {
    "derive": {"derive": {"cents": "price * 100"}},
    "filter": {"filter": "id % 5 > 0"},
    "vocabulary": {"vocabulary": "user"},
    "grow": {"vocabulary": {"features": ["item"], "grow": True}},
    "standardize": {"standardize": "price"},
    "hash": {"hash": {"features": ["user"], "buckets": 50}},
    "python": {"python": {"function": "steps:double", "features": {"twice": "int64"}}},
    "rank": {
        "python": {"function": "steps:rank", "reads": ["id"], "group_by": ["item"], "features": {"rank": "int64"}}
    },
    "repeat": {"python": {"function": "steps:repeat", "reads": ["id"], "expands": True}},
    "sample": {"sample": {"fraction": 0.8, "by": ["id"]}},
    "deduplicate": {"deduplicate": {"by": ["user", "ts"], "keep": "last"}},
    "across": {"deduplicate": {"by": ["user", "item"], "keep": "first", "across": "partitions"}},
    "history": {"history": HISTORY},
    "join": {"join": {"source": "side.csv", "by": ["id"], "features": {"shop": {"type": "string", "optional": True}}}},
    "drop": {"drop": "user"},
    "class": {"derive": {"kind": {"expression": "'k' || (id % 3)", "type": "class_label"}}},
    "keyless sample": {"sample": 0.8},
}
FRACTIONS = {"train": 0.7, "test": 0.3}
AT_RANDOM = {"splits": {"fractions": FRACTIONS}}
BY_ID = {"splits": {"fractions": FRACTIONS, "by": ["id"]}}
BY_CONDITION = {"splits": {"where": {"test": "id % 4 = 0"}}}


class Days:
    """A dataset of some days, each of two files with a bad record."""

    def __init__(self, project, count=2, seed=0, **sections):
        self.project = project
        self.sections = {"bad_records": {"max_fraction": 0.5}} | sections
        self.features = FEATURES
        self.uri = "{partition}/"
        (project.folder / "steps.py").write_text(CODE)
        (project.folder / "side.csv").write_text(as_csv([{"id": id, "shop": f"s{id % 3}"} for id in range(30)]))
        for number in range(count):
            rows = events(number, 60, seed)
            project.put(f"{day(number)}/a.csv", as_csv([*rows[:35], rows[0] | {"user": SECRET, "price": "free"}]))
            project.put(f"{day(number)}/b.csv", as_csv(rows[35:]))

    def spec(self, names, project=None):
        steps = [STEPS[name] if isinstance(name, str) else name for name in names]
        return (project or self.project).spec(self.features, uri=self.uri, transforms=steps, **self.sections)

    def run(self, names, *options, project=None, exit_code=0):
        result = self.project.cli("run", self.spec(names, project), "--workers", 1, *options)
        assert result.exit_code == exit_code, result.output
        return result.output

    def from_source(self, names):
        """A new dataset of the same source."""
        fresh = Project(self.project.folder, f"{self.project.root}-fresh")
        fresh.raw = self.project.raw
        self.run(names, project=fresh)
        return fresh

    def assert_as_from_source(self, names):
        fresh = self.from_source(names)
        for ours, theirs in zip(described(self.project), described(fresh), strict=True):
            for part in ours:
                assert ours[part] == theirs[part], part

    @contextmanager
    def gone(self, *numbers):
        """Moved away and back, a folder's files keep their ETags."""
        folders = [Path(self.project.raw, day(number)) for number in numbers] or list(Path(self.project.raw).iterdir())
        for folder in folders:
            folder.rename(self.project.folder / folder.name)
        yield
        for folder in folders:
            (self.project.folder / folder.name).rename(folder)

    def append(self, names):
        with self.gone():
            assert FROM_SHARDS in self.run(names, "--rebuild")

    def erase(self, key, project=None):
        result = self.project.cli("erase", (project or self.project).dataset, "--key", key, "--reason", "asked")
        assert result.exit_code == 0, result.output


def manifests(project):
    version = project.catalog.version()
    return [project.catalog.manifest_of(version, name) for name in version.partitions]


def described(project):
    """All that its builds say, apart from paths."""
    store = project.catalog.store
    return [
        {
            "shards": manifest.shard_hashes,
            "counts": manifest.counts,
            "contract": manifest.contract.model_dump(),
            "quarantine": Counter(
                (reject.file, reject.line, reject.reason, reject.record)
                for file in manifest.quarantine
                for reject in file.read(store)
            ),
            "findings": {finding.topic for finding in manifest.findings},
            "inputs": list(project.catalog.inputs(manifest)),
            "places": [store.read(file.path) for file in manifest.places],
            "fingerprints": {
                name for _, found in read_fingerprints(store, manifest.fingerprints or ()) for name in found
            },
            "joins": [joined.model_dump(exclude={"rows"}) for joined in manifest.joins or ()],
            "trails": {label: trail.name for label, trail in (manifest.trails or {}).items()},
            "others": (manifest.reaches, manifest.short_histories, manifest.source_records),
            "build": manifest.build,
        }
        for manifest in manifests(project)
    ]
