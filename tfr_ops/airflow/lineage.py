"""What a task tells Airflow's OpenLineage provider. No value of the data is in it."""

import logging
import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from importlib.util import find_spec
from typing import Any

from tfr_ops.airflow.connections import dataset_access, dataset_catalog, side_access, source_access
from tfr_ops.catalog import Verdict
from tfr_ops.operations.run.tasks import Outcome
from tfr_ops.plan.outline import side_places
from tfr_ops.spec import Features, Spec
from tfr_ops.storage import StoreAccess, open_store
from tfr_ops.storage.azure import AzureStore

log = logging.getLogger("airflow.task")


def lineage_of(spec: Spec, outcome: Outcome) -> Any:
    """The lineage of a task's outcome. None unless the provider is installed and has somewhere to send events."""
    if find_spec("airflow.providers.openlineage") is None:
        return None
    from airflow.providers.openlineage import conf

    if conf.is_disabled() or outcome.status not in ("published", "blocked"):
        return None
    try:
        return describe_run(spec, outcome)
    except Exception as error:  # The data is committed by now, and its asset event must still go out.
        log.warning("This task's OpenLineage event names no data: %s", error)
        return None


def no_lineage() -> Any:
    from airflow.providers.openlineage.extractors import OperatorLineage

    return OperatorLineage()


def describe_run(spec: Spec, outcome: Outcome) -> Any:
    from airflow.providers.openlineage.extractors import OperatorLineage
    from openlineage.client import facet_v2 as facets
    from openlineage.client.event_v2 import InputDataset, OutputDataset

    catalog = dataset_catalog(spec)
    verdict = catalog.verdict(outcome.verdict) if outcome.verdict else None
    version = catalog.version(outcome.version) if outcome.status == "published" else None
    manifest = catalog.manifest(verdict.build) if verdict else None
    # A rebuild has no one verdict, and writes all partitions.
    entries = list(version.partitions.values()) if version and not manifest else []
    counts = [manifest.counts] if manifest else [entry.counts for entry in entries]
    described = version or manifest
    assert described is not None
    contract = described.contract

    read = facets.input_statistics_input_dataset.InputStatisticsInputDatasetFacet
    about_input: dict[str, Any] = {"inputStatistics": read(rowCount=sum(counted.read for counted in counts))}
    if verdict:
        about_input["dataQualityAssertions"] = _assertions(spec, verdict)
    declared = {"schema": _schema(contract.declared)}
    source = place(spec.source.uri, partial(source_access, spec), spec.source.storage_options)
    inputs = [InputDataset(**source, facets=declared, inputFacets=about_input)]
    for uri, options in side_places(spec):
        inputs.append(InputDataset(**place(uri, partial(side_access, spec, uri), options)))
    if version is None:
        return OperatorLineage(inputs=inputs)
    written = facets.output_statistics_output_dataset.OutputStatisticsOutputDatasetFacet(
        rowCount=sum(counted.published for counted in counts),
        size=sum(part.size for part in (manifest.shards if manifest else entries)),
        fileCount=len(manifest.shards) if manifest else None,
    )
    about_output = {
        "schema": _schema(contract.features),
        "version": facets.dataset_version_dataset.DatasetVersionDatasetFacet(str(version.version)),
    }
    destination = place(spec.dataset, partial(dataset_access, spec), spec.storage_options)
    output = OutputDataset(**destination, facets=about_output, outputFacets={"outputStatistics": written})
    return OperatorLineage(inputs=inputs, outputs=[output])


def place(
    uri: str, access: Callable[[], StoreAccess] = StoreAccess, options: Mapping[str, Any] | None = None
) -> dict[str, str]:
    """The namespace and the name, by OpenLineage's naming rules. All partitions of a source share them.

    `access` and `options` are asked only for the account of an Azure container, which its URI leaves out.
    """
    fixed = re.split(r"[{*?[]", uri)[0]
    if fixed != uri:
        fixed = fixed.rpartition("/")[0]
    scheme, separator, rest = fixed.partition("://")
    if not separator or scheme == "file":
        return {"namespace": "file", "name": os.path.normpath(os.path.expanduser(rest or fixed or "/"))}
    authority, _, key = rest.partition("/")
    namespace = f"{scheme}://{authority.rpartition('@')[2]}"
    if scheme == "az":
        store = open_store(fixed, access(), options)
        assert isinstance(store, AzureStore)
        namespace = f"wasbs://{store.bucket}@{store.account}.dfs.core.windows.net"
    return {"namespace": namespace, "name": key.strip("/") or "/"}


def _schema(features: Features) -> Any:
    from openlineage.client.facet_v2 import schema_dataset

    fields = [
        schema_dataset.SchemaDatasetFacetFields(name, feature.describe_type()) for name, feature in features.items()
    ]
    return schema_dataset.SchemaDatasetFacet(fields=fields)


def _assertions(spec: Spec, verdict: Verdict) -> Any:
    """The gate as a whole, each finding, and the stated checks that found nothing. Messages quote the data."""
    from openlineage.client.facet_v2 import data_quality_assertions_dataset as quality

    stated = ["integrity", "bad_records", "tensorflow"]
    if spec.validation.expectations:
        stated.append("expectation")
    failed = {finding.check for finding in verdict.findings}
    assertions = [quality.Assertion("gate", verdict.passed)]
    assertions += [quality.Assertion(check, True) for check in stated if check not in {*failed, *verdict.checks_off}]
    assertions += [
        quality.Assertion(check, False, feature, severity="error" if severity == "error" else "warn")
        for check, feature, severity in dict.fromkeys(finding.topic for finding in verdict.findings)
    ]
    return quality.DataQualityAssertionsDatasetFacet(assertions)
