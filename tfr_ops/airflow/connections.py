"""The endpoints and credentials that a spec's Airflow connections give to the source and to the destination."""

import os
import re
from dataclasses import replace

from tfr_ops.airflow.connection_types import azure_access, check_type, gcs_access, s3_access
from tfr_ops.airflow.lookup import find_connection
from tfr_ops.catalog import Catalog
from tfr_ops.errors import StoreError
from tfr_ops.plan.outline import side_uris
from tfr_ops.spec import Spec
from tfr_ops.spec.base import BUCKET_SCHEMES
from tfr_ops.spec.load import SpecLike, load_spec
from tfr_ops.storage import StoreAccess
from tfr_ops.storage.renewal import KeyFile, Keys

_key_files: dict[tuple[int, str], KeyFile] = {}
"""By process and connection. A forked process has no thread to renew its parent's."""


def dataset_environment(spec: SpecLike) -> dict[str, str]:
    """The variables by which `tfr_ops.open_dataset`, in another process, uses the spec's Airflow connection.

    On this machine, that process gets fresh keys for as long as this one lives.
    """
    spec = load_spec(spec)
    places = _one_in_each_cloud(spec.dataset, spec.validation.settings())
    return _environment("destination", {uri: spec.airflow.conn_id_for(uri) for uri in places})


def source_environment(spec: Spec) -> dict[str, str]:
    places = _one_in_each_cloud(spec.source.uri, [spec.source.images, side_uris(spec)])
    return _environment("source", {uri: _source_conn_id(spec, uri) for uri in places})


def source_access(spec: Spec) -> StoreAccess:
    return access("source", spec.source.uri, _source_conn_id(spec, spec.source.uri))


def dataset_access(spec: Spec) -> StoreAccess:
    return access("destination", spec.dataset, spec.airflow.conn_id_for(spec.dataset))


def dataset_catalog(spec: Spec) -> Catalog:
    return Catalog.open(spec.dataset, dataset_access(spec), spec.storage_options)


def access(role: str, uri: str, conn_id: str | None) -> StoreAccess:
    return _from_connection(role, uri, conn_id) or StoreAccess.from_environment(role)


def _source_conn_id(spec: Spec, uri: str) -> str | None:
    return (uri == spec.source.uri and spec.airflow.source_conn_id) or spec.airflow.conn_id_for(uri)


def _one_in_each_cloud(main: str, settings: object) -> list[str]:
    """The side of a join, or a schema, may lie in another cloud than the source or the dataset."""
    others = re.findall(rf"'((?:{'|'.join(BUCKET_SCHEMES)})://[^/']+)", repr(settings))
    return list({uri.partition("://")[0]: uri for uri in [*others, main]}.values())


def _from_connection(role: str, uri: str, conn_id: str | None) -> StoreAccess | None:
    scheme = uri.partition("://")[0]
    if conn_id is None or scheme not in BUCKET_SCHEMES:
        return None
    connection = find_connection(conn_id)
    check_type(connection, scheme)
    usual = StoreAccess.from_environment(role)  # For the settings that are the bucket's, and no connection's.
    if scheme == "s3":
        kept = {
            name: getattr(usual.s3, name) for name in ("server_side_encryption", "sse_kms_key_id", "requester_pays")
        }
        return StoreAccess(s3=s3_access(connection).with_options(kept))
    return StoreAccess(gcs=gcs_access(connection)) if scheme == "gs" else StoreAccess(azure=azure_access(connection))


def _environment(role: str, conn_ids: dict[str, str | None]) -> dict[str, str]:
    variables = StoreAccess.from_environment(role).to_environment(role)
    for uri, conn_id in conn_ids.items():
        if conn_id and (found := _from_connection(role, uri, conn_id)):
            if found.s3.aws_access_key_id:
                found = StoreAccess(s3=replace(found.s3, key_file=_key_file(role, uri, conn_id, found.s3.keys)))
            if not uri.startswith("s3:"):  # A variable of the worker's could name another account.
                usual = StoreAccess.from_environment(role)
                variables |= dict.fromkeys(
                    (usual.gcs if uri.startswith("gs:") else usual.azure).to_environment(role), ""
                )
            variables |= found.to_environment(role)
    return variables


def _key_file(role: str, uri: str, conn_id: str, keys: Keys) -> str:
    if file := _key_files.get((os.getpid(), conn_id)):
        file.write(keys)
    else:
        file = _key_files[os.getpid(), conn_id] = KeyFile(keys, lambda: _fresh_keys(role, uri, conn_id))
    return str(file.path)


def _fresh_keys(role: str, uri: str, conn_id: str) -> Keys:
    found = _from_connection(role, uri, conn_id)
    if not found or not found.s3.aws_access_key_id:
        raise StoreError(f'The Airflow connection "{conn_id}" no longer has keys.')
    return found.s3.keys
