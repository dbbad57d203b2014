"""The steps of an erasure. After each, every version is whole, and a second try finds what is left to do.

1. Search all kept builds. Nothing is written if one cannot be searched.
2. Record the erasure. From here on `gc` removes nothing, and no rollback is made, until it has finished.
3. Write the builds again, and commit a version with them. No run that began before can commit after that.
4. Switch each older version to the new builds.
5. Delete what nothing names any more, and scrub the statistics and reports that stay.
"""

import uuid
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import partial

import pyarrow as pa
from pydantic import BaseModel

from tfr_ops.catalog import Catalog, LastRun, Version
from tfr_ops.catalog.erasures import ErasedValues, Erasure, count_erasures, digest_of, hints_of, load_erasures
from tfr_ops.catalog.rewriting import VersionRewriter
from tfr_ops.catalog.version import Change, VersionFile
from tfr_ops.operations.erase.cleaning import clean_up
from tfr_ops.operations.erase.contracts import Contracts
from tfr_ops.operations.erase.replacements import Replacements, scrubber_for
from tfr_ops.operations.erase.target import Target
from tfr_ops.wording import listed


class EraseResult(BaseModel, frozen=True):
    feature: str
    values: int
    records: int
    """In the latest version."""
    quarantined: int
    shards: int
    """How many hold such records, in any kept version."""
    partitions: list[str | None]
    version: int
    dry_run: bool
    not_reached: list[str]


def erase(catalog: Catalog, target: Target, who: str, why: str, *, dry_run: bool = False) -> EraseResult:
    latest = catalog.version()
    scrubber = scrubber_for(catalog, target)
    contracts = Contracts(catalog, target, scrubber)
    replacements = Replacements(catalog, target, scrubber, contracts)
    replacements.search()
    result = partial(_result, catalog, target, replacements, latest, dry_run=dry_run)
    if dry_run:
        return result(latest.version)
    erasure = _recorded(catalog, target, who, scrubber.text(why))

    def new_file(file: VersionFile) -> VersionFile:
        update = {"contract": contracts.blanked(file.contract), "tfdv_schema": contracts.schema(file.tfdv_schema)}
        return file.model_copy(update=update | {"made_by": scrubber.json(file.made_by)})

    commit = catalog.commit(partial(_change, erasure, replacements, contracts))
    replacements.write(erasure.number)  # Another run may have committed twice since the last search.
    rewriter = VersionRewriter(catalog, erasure.number, replacements.entry, new_file)
    for number in catalog.kept_numbers():
        rewriter.rewrite(number)
    for run in catalog.last_runs():
        _follow(catalog, run, replacements)
    clean_up(catalog, scrubber, contracts, replacements.cached_partitions())
    catalog.store.create(Erasure.finished_key(erasure.number), b"")
    return result(commit.version.version)


def _recorded(catalog: Catalog, target: Target, who: str, why: str) -> Erasure:
    """The erasure of just these values, which is made unless there is one."""
    store = catalog.store
    texts = pa.array(target.texts, pa.string())
    while True:
        count, _ = count_erasures(store)
        for earlier in load_erasures(store, count):
            is_as_large = earlier.feature == target.feature and len(earlier.digests) == len(texts)
            if is_as_large and ErasedValues([earlier])(texts).all():
                store.delete([Erasure.finished_key(earlier.number)])
                return earlier
        salt = uuid.uuid4().hex
        erasure = Erasure(
            number=count + 1,
            created=datetime.now(UTC),
            who=who,
            why=why,
            feature=target.feature,
            columns=list(target.columns),
            salt=salt,
            digests=sorted(digest_of(salt, text) for text in target.texts),
            hints=sorted(set(hints_of(texts).tolist())),
        )
        if store.create(Erasure.key(erasure.number), erasure.to_bytes()):
            return erasure


def _change(
    erasure: Erasure, replacements: Replacements, contracts: Contracts, latest: Version | None
) -> Change | None:
    assert latest is not None
    if latest.erasures >= erasure.number:
        return None
    replacements.write(erasure.number)
    contract = contracts.blanked(latest.contract)
    schema = contracts.schema(latest.tfdv_schema)
    return Change(
        action="erase",
        partition=None,
        contract=contract,
        tfdv_schema=schema,
        partitions=latest.changes_to({name: replacements.entry(entry) for name, entry in latest.partitions.items()}),
        retired={},
        made_by={"who": erasure.who, "why": erasure.why, "erasure": erasure.number, "feature": erasure.feature},
        files={contract.constants, schema},
        erasures=erasure.number,
    )


def _follow(catalog: Catalog, run: LastRun, replacements: Replacements) -> None:
    """A rebuild starts over after any new version, so what was blocked in one waits no more."""
    if run.rebuild and not run.passed and not replacements.is_published(run.build):
        catalog.forget_run(run.partition)
    elif (new := replacements.run(run)) != run and catalog.last_run(run.partition) == run:
        catalog.record_run(new)


def _result(
    catalog: Catalog, target: Target, replacements: Replacements, before: Version, version: int, *, dry_run: bool
) -> EraseResult:
    searched = replacements.searched
    in_latest = [searched[entry.build][1] for entry in before.partitions.values()]
    having = sorted({build.manifest.partition for build, found in searched.values() if found.rows})
    return EraseResult(
        feature=target.feature,
        values=len(target.texts),
        records=sum(found.records for found in in_latest),
        quarantined=replacements.quarantined,
        shards=len({path for _, found in searched.values() for path in found.rows}),
        partitions=[name or None for name in having],
        version=version,
        dry_run=dry_run,
        not_reached=list(_not_reached(catalog, target, replacements, before)),
    )


def _not_reached(catalog: Catalog, target: Target, replacements: Replacements, latest: Version) -> Iterator[str]:
    yield "The source. Runs leave these records out, but they are still there."
    yield "Datasets that were derived from this one. Run `tfr-ops erase` on each."
    yield "Exports, the loaders' caches, trained models, alerts that were sent, and Airflow's logs and approvals."
    yield "What the statistics and vocabularies list of the records' other features. Erase those values too."
    if note := catalog.store.retention_note(catalog.PROBE):
        yield f"Earlier versions of the objects. {note}"
    if replacements.is_in_a_spec():
        yield "The spec, which names such a value, and which versions and verdicts record as it was written."
    if named := [name for name in latest.partitions if replacements.scrubber.names(name) != name]:
        yield f"The names of {len(named):,} partitions. `tfr-ops drop` and `gc` remove those."
    if doubtful := replacements.partitions_where(lambda _, found: not found.is_certain):
        yield (
            f"Records with the unknown id in {listed(doubtful)}. A value has no id of its own there, and those builds "
            "have kept no fingerprints. They do not hold the value, and their next builds leave its records out."
        )
    if unfinished := replacements.needing_source:
        yield (
            f"What other records of {listed(unfinished)} have counted of these in their histories, which the steps "
            "after `history` keep from being worked out here. The next run builds them again from the source."
        )
    if steps := [step.label for step in latest.contract.plan.steps if _groups(step.options)]:
        yield f"What {listed(steps)} has put into other records of the same group. `tfr-ops run --rebuild` renews that."


def _groups(options: object) -> bool:
    return isinstance(options, dict) and bool(options.get("group_by"))
