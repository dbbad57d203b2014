"""Loading the history that a build is judged against.

Each verdict keeps its own row of metrics. The table is a copy of the rows that the last run used, so that the next
reads one object and a few more. Rows never change, so a table that is lost, stale or overwritten only costs requests.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import islice

from tfr_ops.catalog import Catalog, Manifest, Shard, Verdict
from tfr_ops.catalog.classes import Classes, merge_classes
from tfr_ops.catalog.shards import read_shard
from tfr_ops.document import Document
from tfr_ops.errors import DataError, StoreError
from tfr_ops.gate import History
from tfr_ops.gate.inputs import absent_columns_of
from tfr_ops.gate.learned.followed import Aspect
from tfr_ops.gate.learned.past import subject
from tfr_ops.profiles.measuring import Measurer, ShardMeasures, combine
from tfr_ops.profiles.metrics import Metrics
from tfr_ops.profiles.source_view import SourceView
from tfr_ops.profiles.stored import METRICS_FILE, compressed, load_metrics, load_profile
from tfr_ops.profiles.window import Window
from tfr_ops.storage import NotFound, fetch_ahead
from tfr_ops.validators.base import Batch, CheckInput
from tfr_ops.validators.pictures import PicturesObserver, images_of, merge_pictures
from tfr_ops.validators.profiler import Profiler

TABLE_KEY = Catalog.METRICS_TABLE

_BLOCKS_TO_DERIVE_FROM = 2
_ASPECTS: dict[str, Aspect] = {"presence": "presence", "drift": "values", "domain": "values", "volume": "volume"}


class Table(Document):
    rows: dict[str, Metrics] = {}
    """By their verdicts."""


def load_history(build: CheckInput, window: Window, absent: set[str]) -> tuple[History, dict[str, str]]:
    """With profiles as they are stored. Also returns the verdict of each partition in the baseline."""
    catalog = build.catalog
    by_verdict = _rows(build, [entry.verdict for entry in (*window.nearest.values(), *window.season.values())])
    rows, season = (
        {name: by_verdict[entry.verdict] for name, entry in part.items() if entry.verdict in by_verdict}
        for part in (window.nearest, window.season)
    )
    earlier = (by_verdict.get(verdict) or load_metrics(catalog, verdict) for verdict in window.cycles)
    unusual = [set(row.unusual) for row in earlier if row]
    eras = window.eras({name: row.joined for name, row in rows.items() if row.joined})
    baseline = window.baseline(eras)

    def absent_from(verdict: str) -> set[str]:
        try:
            earlier = catalog.manifest(catalog.verdict(verdict).build)
        except NotFound:
            return set()
        return absent_columns_of(earlier.findings) | (absent - earlier.contract.declared.keys())

    loaded = catalog.store.fetch_few(lambda verdict: load_profile(catalog, verdict), baseline.values())
    profiles = dict(zip(baseline, loaded, strict=True))
    history = History(
        baseline={name: profile for name, profile in profiles.items() if profile},
        lost=[name for name, profile in profiles.items() if profile is None],
        absent_columns={name: absent_from(verdict) for name, verdict in baseline.items() if absent},
        retired=build.is_retired,
        classes=_classes_around(build),
        rows=rows,
        season=season,
        recurring=set.intersection(*unusual) if len(unusual) == 2 else set(),
        name=window.partition,
        eras=eras,
    )
    return history, baseline


def in_source_units(history: History, view: SourceView) -> History:
    if not view.units:  # The baseline is then merged only once.
        return history
    return replace(history, baseline={name: view.profile(profile) for name, profile in history.baseline.items()})


def _rows(build: CheckInput, verdicts: Iterable[str]) -> dict[str, Metrics]:
    store = build.catalog.store
    table = Table()
    wanted = list(dict.fromkeys(verdicts))
    with suppress(DataError):
        table = (build.catalog.find(Table, TABLE_KEY) if wanted else None) or table
    missing = [verdict for verdict in wanted if verdict not in table.rows]
    fetched = dict(zip(missing, store.fetch_few(lambda key: load_metrics(build.catalog, key), missing), strict=True))
    lacking = [verdict for verdict in missing if not fetched[verdict]]
    fetched.update(zip(lacking, fetch_ahead(lambda key: _derived(build, key), lacking, ahead=4), strict=True))
    rows = {verdict: row for verdict in wanted if (row := table.rows.get(verdict) or fetched[verdict])}
    if len(missing) >= 4:
        with suppress(StoreError):
            store.write(TABLE_KEY, build.catalog.parsed.to_bytes(Table(rows=rows)))
    return rows


def _classes_around(build: CheckInput) -> Classes:
    """Those of the published partitions next to the build, if its source numbers classes."""
    version = build.version
    name = build.manifest.partition
    found = []
    if version and build.manifest.classes:
        for other in version.partitions.around(name, 1).keys() - {name}:
            with suppress(DataError, NotFound):
                found.append(build.catalog.manifest_of(version, other).classes or {})
    return merge_classes(found)


def _derived(build: CheckInput, key: str) -> Metrics | None:
    """Verdicts of format 1 have no metrics. None if the shards are gone too."""
    catalog = build.catalog
    try:
        verdict = catalog.verdict(key)
        metrics = _derive(replace(build, manifest=catalog.manifest(verdict.build)), verdict)
    except (DataError, NotFound):
        return None
    catalog.store.write(Catalog.verdict_key(key, METRICS_FILE), compressed(metrics))
    return metrics


def _derive(build: CheckInput, verdict: Verdict) -> Metrics:
    """From the stored statistics, and from the records themselves as far as a few blocks of each split reach."""
    catalog = build.catalog
    manifest = build.manifest
    view = build.view
    profiler = Profiler()
    pictures = []
    measures: list[tuple[str, ShardMeasures]] = []
    for shard in _first_shards(manifest):
        measurer = Measurer(view, build.spec.validation.slices, sampled=not measures)
        first = 0
        observer = PicturesObserver(build, shard) if images_of(build.features) else None
        for frames in islice(read_shard(catalog.store, shard), _BLOCKS_TO_DERIVE_FROM):
            batch = Batch(frames, first, build.features)
            first += len(frames)
            measurer.add(batch.table)
            for other in filter(None, [profiler, observer]):
                other.add(batch)
        measures.append((shard.split, measurer.result()))
        if observer:
            pictures.append((shard, observer.result() | {"limit": min(first, observer.limit)}))
    read = profiler.merger.result()
    metrics = combine(
        view, load_profile(catalog, verdict.key) or read, measures, merge_pictures(build.features, pictures)
    ).metrics
    update: dict[str, object] = {"records": manifest.counts.published, "compared_with": len(verdict.baseline)}
    if read.records < manifest.counts.published:
        features = {name: figures.model_copy(update={"checksum": None}) for name, figures in metrics.features.items()}
        update |= {"hashes": None, "stats": {}, "slices": {}, "features": features}
    else:
        update |= {"stats": {"repeated": 0, "copied": 0} | metrics.stats}
    gross = (
        found
        for found in verdict.findings
        if found.check in _ASPECTS and (found.severity == "error" or found.check == "presence")
    )
    return metrics.trimmed().model_copy(
        update=update | {"unusual": [subject(_ASPECTS[found.check], found.feature) for found in gross]}
    )


def _first_shards(manifest: Manifest) -> list[Shard]:
    """One of each split, the largest first."""
    first = {shard.split: shard for shard in reversed(manifest.shards)}
    return sorted(first.values(), key=lambda shard: -shard.records)
