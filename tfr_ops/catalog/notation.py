"""How the source of a version of format 1 or 2 writes its values."""

from collections.abc import Mapping
from typing import Any

from tfr_ops.catalog.catalog import Catalog
from tfr_ops.catalog.documents import Partition
from tfr_ops.plan.contract import Contract
from tfr_ops.spec.variables import variables_in


def with_whole_notation(
    catalog: Catalog, contract: Contract, spec: Mapping[str, Any] | None, partitions: Mapping[str, Partition]
) -> Contract:
    """Formats 1 and 2 have some of it only in the spec. A rollback or a drop records none, but each verdict does."""
    if contract.plan.key is not None:
        return contract
    if spec is None and partitions:
        verdict = catalog.find_verdict(partitions[max(partitions)].verdict)
        spec = verdict.spec if verdict else None
    source = spec.get("source") if spec else None
    if not isinstance(source, Mapping):
        return contract
    written = {
        option: source[option]
        for option in ("delimiter", "trim")
        if option in source and not variables_in(source[option])
    }
    plan = contract.plan.model_copy(update={"source": written | contract.plan.source})
    return contract.model_copy(update={"plan": plan})
