"""Switching all partitions to a changed spec in one commit.

Each partition is an ordinary job that publishes to a draft: a log of versions that no reader sees. So a rebuild has
its own constants, schema and baseline, and goes on where it stopped. The last step commits the draft's state.
"""

from tfr_ops.catalog import WHOLE, Catalog, Version
from tfr_ops.catalog.history import retire
from tfr_ops.catalog.holds import Outrun, key_of
from tfr_ops.errors import DataError
from tfr_ops.spec import digest
from tfr_ops.stages.context import Context
from tfr_ops.stages.ingest import source_partitions


def plan_rebuild(context: Context) -> tuple[str, list[str | None]]:
    """The draft's key, and the partitions to run. The constants are fitted on the first that passes."""
    latest = Catalog(context.store).latest()
    contract = context.contract()
    key = f"{latest.version if latest else 0}-{digest(contract.recipe, contract.model_dump(include={'declared'}))}"
    return key, _partitions(context, latest)


def _partitions(context: Context, latest: Version | None) -> list[str | None]:
    if latest and latest.partitions and WHOLE not in latest.partitions and context.spec.source.partitioned:
        return [*sorted(latest.partitions)]
    return source_partitions(context)


def commit_rebuild(context: Context, key: str, run_id: str | None = None) -> Version | None:
    """None if the dataset already is what the rebuild made."""
    catalog, draft = Catalog(context.store), Catalog(context.store, key).latest()

    def change(latest: Version | None, number: int) -> Version | None:
        if latest and (latest.made_by.get("rebuild") == key or (draft and _same_data(latest, draft))):
            return None
        if number - 1 != int(key_of(key)):
            raise Outrun(f"{catalog.uri} got a new version during the rebuild. Run it again; finished work is kept.")
        built = draft.partitions if draft else {}
        missing = [name or "the data" for name in _partitions(context, latest) if (name or WHOLE) not in built]
        if draft is None or missing:
            raise DataError(
                f"The rebuild is not committed, since it lacks {', '.join(missing)}. Mend, accept or drop what is "
                "blocked, and run it again; finished work is kept."
            )
        retired = latest.retired if latest else {}
        for name, entry in built.items():
            if entry.content in retired.get(name, ()) and not entry.accepted:
                raise DataError(
                    f"The rebuild gives {name or 'the dataset'} data that was rolled back. It returns only through "
                    "`tfr-ops accept`; then run the rebuild again."
                )
        stamp = {"version": number, "run_id": run_id}
        update = {
            "action": "rebuild",
            "partition": None,
            "partitions": {name: entry.model_copy(update=stamp) for name, entry in built.items()},
            "retired": retire(retired, [], built),
            "made_by": draft.made_by | {"airflow_run": run_id, "rebuild": key},
        }
        return draft.model_copy(update=update)

    return catalog.commit(change)


def _same_data(latest: Version, draft: Version) -> bool:
    def builds(version: Version) -> dict[str, tuple[str, str]]:
        return {name: (entry.build, entry.checks) for name, entry in version.partitions.items()}

    return builds(latest) == builds(draft) and latest.tfdv_schema == draft.tfdv_schema
