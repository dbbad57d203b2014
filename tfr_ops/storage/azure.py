"""A prefix of a container of Azure Blob Storage as a store."""

import logging
import math
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any

from tfr_ops.errors import StoreError, TfrOpsError, UsageError
from tfr_ops.extras import require
from tfr_ops.storage.access import AzureAccess
from tfr_ops.storage.base import CONCURRENCY, Changed, NotFound, ObjectInfo, fetch_ahead
from tfr_ops.storage.bucket import (
    CONNECT_SECONDS,
    MAX_CONNECT_ATTEMPTS,
    PARTS_AT_ONCE,
    BucketStore,
    EncodedObject,
    shared_client,
)
from tfr_ops.storage.content_encoding import StoredBytes, compression_of
from tfr_ops.storage.object_file import ReadRange

BLOCK_SIZE = 16 * 2**20
RETRIES = 7
"""The waits double from 2 s, and so outlast a minute of throttling."""
_MAX_BLOCKS = 50_000
_MAX_MESSAGE_LENGTH = 600


class _BlocksDiscarded(StoreError):
    """Committing a blob discards the blocks that other writers have staged for it."""


class AzureStore(BucketStore):
    scheme = "az"
    how_to_restore = "Rehydrate it with `az storage blob set-tier`, and run again when that has finished."

    def __init__(self, container: str, prefix: str, access: AzureAccess, *, is_source: bool = False) -> None:
        super().__init__(container, prefix, is_source=is_source)
        self.access = access

    @property
    def account(self) -> str:
        """The name of the storage account, however the settings give it. It takes no request."""
        with self._service("") as service:
            return service.account_name or service.primary_hostname.partition(".")[0]

    def _fetch(self, key: str, start: int, end: int | None, etag: str | None) -> StoredBytes:
        with self._blob(key) as blob:
            from azure.core import MatchConditions
            from azure.core.exceptions import HttpResponseError

            span = {}
            if start or end is not None:
                span = {"offset": start, "length": None if end is None else end - start}
            pin = {"etag": f'"{etag}"', "match_condition": MatchConditions.IfNotModified} if etag else {}
            try:  # The SDK would decode each range on its own, and without a limit.
                download = blob.download_blob(**span, **pin, decompress=False)
                encoding = compression_of(download.properties.content_settings.content_encoding)
                return StoredBytes(download.readall(), encoding, self.uri(key))
            except HttpResponseError as error:
                if error.status_code != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    raise
                return StoredBytes(b"")

    def write(self, key: str, data: bytes) -> None:
        with self._blob(key) as blob:
            blob.upload_blob(data, overwrite=True, validate_content=True)

    def _create(self, key: str, size: int, read: ReadRange) -> bool:
        try:
            with self._blob(key) as blob:
                if size <= BLOCK_SIZE:
                    blob.upload_blob(read(0, size), overwrite=False, validate_content=True)
                else:
                    _create_in_blocks(blob, size, read)
        except Changed:
            return False
        except _BlocksDiscarded:
            if self.stat(key) is None:
                raise
            return False
        return True

    def stat(self, key: str) -> ObjectInfo | None:
        with suppress(NotFound), self._blob(key) as blob:
            return self._info(key, blob.get_blob_properties())
        return None

    def list(self, prefix: str = "") -> Iterator[ObjectInfo]:
        with self._service(prefix) as service:
            for blob in service.get_container_client(self.bucket).list_blobs(self._name(prefix), include=["metadata"]):
                if info := self._info(blob.name.removeprefix(self.prefix), blob):
                    yield info

    def delete(self, keys: Iterable[str]) -> None:
        for _ in fetch_ahead(self._delete, keys):
            pass

    def _delete(self, key: str) -> None:
        with suppress(NotFound), self._blob(key) as blob:
            blob.delete_blob()

    def retention_note(self, key: str) -> str | None:
        with suppress(NotFound), self._blob(key) as blob:
            if blob.get_blob_properties().version_id:
                return (
                    f"The account of {self.uri()} is versioned, so it keeps what is deleted. The space is freed only "
                    "by a lifecycle rule. Unless the account has one, add one with the action "
                    '{"version": {"delete": {"daysAfterCreationGreaterThan": 7}}} '
                    f"and the prefix {self.bucket}/{self.prefix}"
                )
        try:
            with self._service("") as service:
                policy = service.get_service_properties()["delete_retention_policy"]
        except UsageError:
            return f"The account of {self.uri()} may keep what is deleted, by soft delete. Its settings cannot be read."
        if policy and policy.enabled:
            return f"The account of {self.uri()} has soft delete, so the space is freed after {policy.days} days."
        return None

    @staticmethod
    def _info(key: str, blob: Any) -> ObjectInfo | None:
        """None for a folder, which an account with a hierarchical namespace shows as an empty blob."""
        if any(name.lower() == "hdi_isfolder" for name in blob.metadata or ()):
            return None
        archived = blob.blob_tier == "Archive"
        kind = EncodedObject if compression_of(blob.content_settings.content_encoding) else ObjectInfo
        return kind(key, blob.size, blob.etag.strip('"'), blob.last_modified.timestamp(), archived)

    @contextmanager
    def _blob(self, key: str) -> Iterator[Any]:
        with self._service(key) as service:
            yield service.get_blob_client(self.bucket, self._name(key))

    @contextmanager
    def _service(self, key: str) -> Iterator[Any]:
        """Give the SDK's client, and turn its errors into ours."""
        service = shared_client(_client, self.access, ("AZURE_",))
        from azure.core.exceptions import AzureError

        try:
            yield service
        except (AzureError, OSError) as error:
            raise self._error(key, error) from None

    def _error(self, key: str, error: Any) -> TfrOpsError:
        from azure.core.exceptions import ClientAuthenticationError

        status = getattr(error, "status_code", None)
        code = getattr(error, "error_code", None)
        uri = self.uri(key)
        code = getattr(code, "value", code)
        message = _message_of(error)
        if code == "ContainerNotFound":
            return UsageError(f'The container "{self.bucket}" does not exist. Create it, or correct {self.uri()}.')
        if code in ("BlobArchived", "BlobBeingRehydrated"):
            return UsageError(f"{uri} is archived, and cannot be read. {self.how_to_restore}")
        if code in ("BlobAlreadyExists", "ConditionNotMet"):
            return self._changed(key)
        if code == "InvalidBlockList":
            return _BlocksDiscarded(f"The upload of {uri} was aborted. Run again.")
        if status == HTTPStatus.NOT_FOUND:
            return self._not_found(key)
        if status == HTTPStatus.UNAUTHORIZED or isinstance(error, ClientAuthenticationError):
            return UsageError(
                f"The credentials for {uri} are missing or were refused: {message}. Check the AZURE_STORAGE_ variables "
                "or the Airflow connection, and the clock of this machine."
            )
        if status == HTTPStatus.FORBIDDEN:
            return UsageError(
                f"Access to {uri} is denied: {message}. Check the credentials, their role (Storage Blob Data "
                "Contributor, or Reader for a source) and the account's firewall."
            )
        if status in (HTTPStatus.BAD_REQUEST, HTTPStatus.CONFLICT, HTTPStatus.PRECONDITION_FAILED):
            return UsageError(f"Cannot use {uri}: {message}.")
        if status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
            return self._throttled(key, message)
        return StoreError(f"{uri}: the store failed: {message}. Check the account and the network, then run again.")


def _message_of(error: Exception) -> str:
    """The SDK's message on one line, without the reply's body and without the signature of a SAS token."""
    text, _, _ = str(error).partition("\nContent:")
    one_line = " ".join(text.split())
    masked = re.sub(r"sig=[^&\s'\"]+", "sig=***", one_line)
    return masked.rstrip(".")[:_MAX_MESSAGE_LENGTH]


def _create_in_blocks(blob: Any, size: int, read: ReadRange) -> None:
    """Staged blocks are shared by all who write the blob, so their ids have to be this writer's own."""
    from azure.core import MatchConditions

    block_size = max(BLOCK_SIZE, math.ceil(size / _MAX_BLOCKS))
    writer = uuid.uuid4().hex

    def stage(start: int) -> str:
        block = f"{writer}{start // block_size:05d}"
        blob.stage_block(block, read(start, start + block_size), validate_content=True)
        return block

    blocks = list(fetch_ahead(stage, range(0, size, block_size), ahead=PARTS_AT_ONCE))
    blob.commit_block_list(blocks, match_condition=MatchConditions.IfMissing)


def _client(access: AzureAccess) -> Any:
    sdk = require("azure.storage.blob")
    access = access.or_usual_variables()
    import requests

    request_log = logging.getLogger(f"{__name__}.requests")
    request_log.setLevel(request_log.level or logging.WARNING)  # It would fill a task's log with headers.
    session = requests.Session()
    for scheme in ("http://", "https://"):  # The default keeps 10 connections, and reopens the others each time.
        session.mount(scheme, requests.adapters.HTTPAdapter(pool_maxsize=2 * CONCURRENCY))
    retry = sdk.ExponentialRetry(
        initial_backoff=0,
        increment_base=2,
        random_jitter_range=1,
        retry_total=RETRIES,
        retry_status=RETRIES,
        retry_read=RETRIES,
        retry_connect=MAX_CONNECT_ATTEMPTS - 1,
    )
    options = {"session": session, "retry_policy": retry, "connection_timeout": CONNECT_SECONDS, "logger": request_log}
    options |= access.mapping("client_kwargs")
    if not (access.connection_string or access.account_url or access.account_name):
        raise UsageError(
            "az:// needs a storage account. Set AZURE_STORAGE_CONNECTION_STRING or AZURE_STORAGE_ACCOUNT, "
            "or in Airflow give the spec an azure_conn_id."
        )
    try:
        if access.connection_string:
            return sdk.BlobServiceClient.from_connection_string(access.connection_string, **options)
        url = access.account_url or f"https://{access.account_name}.blob.core.windows.net"
        return sdk.BlobServiceClient(url, _credential(access), **options)
    except ValueError as error:
        raise UsageError(f"Cannot use the settings for az://: {error}") from None


def _credential(access: AzureAccess) -> Any:
    if access.account_key and access.account_name:
        return {"account_name": access.account_name, "account_key": access.account_key}
    if access.account_key or access.sas_token:
        return access.account_key or access.sas_token
    identity = require("azure.identity")
    given = {"authority": access.authority} if access.authority else {}
    if access.client_secret:
        return identity.ClientSecretCredential(access.tenant_id or "", access.client_id, access.client_secret, **given)
    if access.client_id:
        given["managed_identity_client_id"] = access.client_id
    if access.tenant_id:
        given["workload_identity_tenant_id"] = access.tenant_id
    return identity.DefaultAzureCredential(**given)
