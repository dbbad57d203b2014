"""A prefix of a Google Cloud Storage bucket as a store. An object's generation stands for its ETag."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from http import HTTPStatus
from typing import Any

from tfr_ops.errors import StoreError, TfrOpsError, UsageError
from tfr_ops.extras import require
from tfr_ops.storage.access import GcsAccess
from tfr_ops.storage.base import CONCURRENCY, Changed, NotFound, ObjectInfo, fetch_ahead
from tfr_ops.storage.bucket import MAX_CONNECT_ATTEMPTS, BucketStore, EncodedObject, shared_client
from tfr_ops.storage.content_encoding import StoredBytes, compression_of
from tfr_ops.storage.object_file import RangeFile, ReadRange
from tfr_ops.timeline import DAY

SINGLE_REQUEST_SIZE = 8 * 2**20
"""Beyond this, the SDK makes a resumable upload."""
CHUNK_SIZE = 16 * 2**20
FIRST_WAIT_SECONDS = 1.0
_LONGEST_WAIT_SECONDS = 20
RETRY_SECONDS = 180.0
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]
_BINARY = "application/octet-stream"


class GcsStore(BucketStore):
    scheme = "gs"

    def __init__(self, bucket: str, prefix: str, access: GcsAccess, *, is_source: bool = False) -> None:
        super().__init__(bucket, prefix, is_source=is_source)
        self.access = access

    def _fetch(self, key: str, start: int, end: int | None, etag: str | None) -> StoredBytes:
        span = {}
        if start or end is not None:
            span = {"start": start, "end": None if end is None else end - 1}

        def download(bucket: Any) -> StoredBytes:
            """Raw, since GCS ignores the range of an object that it decodes, and the SDK decodes without a limit."""
            blob = bucket.blob(self._name(key))  # One that was used asks for the generation that it has seen.
            data = blob.download_as_bytes(**span, raw_download=True, if_generation_match=etag, retry=None)
            if etag is not None and str(blob.generation or etag) != etag:  # An emulator may ignore the condition.
                raise self._changed(key)
            return StoredBytes(data, compression_of(blob.content_encoding), self.uri(key))

        with self._bucket(key) as bucket:
            try:
                return _retry()(download)(bucket)
            except Exception as error:
                if _status(error) != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                    raise
                return StoredBytes(b"")

    def write(self, key: str, data: bytes) -> None:
        with self._bucket(key, names_an_object=False) as bucket:
            bucket.blob(self._name(key)).upload_from_string(data, _BINARY, retry=_retry())

    def _create(self, key: str, size: int, read: ReadRange) -> bool:
        if size > SINGLE_REQUEST_SIZE and self.stat(key):  # The condition may be checked only after the last chunk.
            return False
        with suppress(Changed), self._bucket(key, names_an_object=False) as bucket:
            blob = bucket.blob(self._name(key), chunk_size=CHUNK_SIZE)
            file = RangeFile(read, size)
            blob.upload_from_file(file, size=size, content_type=_BINARY, if_generation_match=0, retry=_retry())
            return True
        return False

    def stat(self, key: str) -> ObjectInfo | None:
        with suppress(NotFound), self._bucket(key) as bucket:
            blob = bucket.blob(self._name(key))
            blob.reload(retry=_retry())
            return self._info(blob)
        return None

    def list(self, prefix: str = "") -> Iterator[ObjectInfo]:
        fields = "items(name,size,generation,updated,contentEncoding),nextPageToken"
        with self._bucket(prefix, names_an_object=False) as bucket:
            yield from map(self._info, bucket.list_blobs(prefix=self._name(prefix), fields=fields, retry=_retry()))

    def delete(self, keys: Iterable[str]) -> None:
        for _ in fetch_ahead(self._delete, keys):
            pass

    def _delete(self, key: str) -> None:
        with suppress(NotFound), self._bucket(key) as bucket:
            bucket.delete_blob(self._name(key), retry=_retry())

    def retention_note(self, key: str) -> str | None:
        try:
            with self._bucket("", names_an_object=False) as bucket:
                bucket.reload(retry=_retry())
        except UsageError:
            return (
                f'The bucket "{self.bucket}" may keep what is deleted, by versioning or soft delete. '
                "Its settings cannot be read without storage.buckets.get."
            )
        if bucket.versioning_enabled:
            condition = {"daysSinceNoncurrentTime": 7, "matchesPrefix": [self.prefix]}
            return self._versioned_note({"action": {"type": "Delete"}, "condition": condition})
        if seconds := bucket.soft_delete_policy.retention_duration_seconds:
            days = seconds / DAY
            return f'The bucket "{self.bucket}" has soft delete, so the space is freed after {days:g} days.'
        return None

    def _info(self, blob: Any) -> ObjectInfo:
        key = blob.name.removeprefix(self.prefix)
        kind = EncodedObject if compression_of(blob.content_encoding) else ObjectInfo
        return kind(key, blob.size or 0, str(blob.generation), blob.updated.timestamp())

    @contextmanager
    def _bucket(self, key: str, *, names_an_object: bool = True) -> Iterator[Any]:
        """Give the SDK's bucket, and turn its errors into ours. They have no common base."""
        try:
            client = shared_client(_client, self.access, ("GOOGLE_", "STORAGE_EMULATOR_HOST"))
            yield client.bucket(self.bucket, user_project=self.access.billing_project)
        except TfrOpsError:
            raise
        except Exception as error:
            raise self._error(key, getattr(error, "cause", None) or error, names_an_object) from None

    def _error(self, key: str, error: Exception, names_an_object: bool) -> TfrOpsError:
        from google.auth.exceptions import DefaultCredentialsError, RefreshError

        status = _status(error)
        uri = self.uri(key)
        message = " ".join(str(getattr(error, "message", error)).split()).rstrip(".")
        if isinstance(error, DefaultCredentialsError):
            return UsageError(
                f"No usable credentials for {uri}: {message}. Set GOOGLE_APPLICATION_CREDENTIALS, run "
                "`gcloud auth application-default login`, or in Airflow give the spec a gcp_conn_id."
            )
        if status == HTTPStatus.UNAUTHORIZED or (isinstance(error, RefreshError) and not error.retryable):
            return UsageError(
                f"The store refused the credentials for {uri}: {message}. "
                "Check GOOGLE_APPLICATION_CREDENTIALS or the Airflow connection, and the clock of this machine."
            )
        if status == HTTPStatus.NOT_FOUND and (not names_an_object or "bucket does not exist" in message):
            return UsageError(f'The bucket "{self.bucket}" does not exist. Create it, or correct {self.uri()}.')
        if status == HTTPStatus.NOT_FOUND:
            return self._not_found(key)
        if status == HTTPStatus.PRECONDITION_FAILED:
            return self._changed(key)
        if status == HTTPStatus.BAD_REQUEST and "requester pays" in message.lower():
            return UsageError(f"The requester pays for {uri}. Name a project in the storage option billing_project.")
        if status == HTTPStatus.FORBIDDEN:
            return UsageError(f"Access to {uri} is denied: {message}. Check the credentials and their roles.")
        refused_by_sdk = isinstance(error, ValueError) and not isinstance(error, json.JSONDecodeError)
        if status == HTTPStatus.BAD_REQUEST or refused_by_sdk:
            return UsageError(f"Cannot use {uri}: {message}. Check the address and the storage options.")
        if status in (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE):
            return self._throttled(key, message)
        return StoreError(f"{uri}: the store failed: {message}. Check the endpoint and the network, then run again.")


def _status(error: Exception) -> int | None:
    response = getattr(error, "response", None)
    return getattr(error, "code", None) or getattr(response, "status_code", None)


def _retry() -> Any:
    """The SDK's policy for one call. It also takes in a checksum that fails, and ends early if nothing listens."""
    from google.cloud.storage.exceptions import DataCorruption
    from google.cloud.storage.retry import DEFAULT_RETRY
    from urllib3.exceptions import ConnectTimeoutError

    unreachable = 0

    def should_retry(error: Exception) -> bool:
        nonlocal unreachable
        cause = error.args[0] if error.args else None
        if isinstance(getattr(cause, "reason", None), ConnectTimeoutError):
            unreachable += 1
        retryable = isinstance(error, DataCorruption) or DEFAULT_RETRY._predicate(error)
        return retryable and unreachable < MAX_CONNECT_ATTEMPTS

    policy = DEFAULT_RETRY.with_predicate(should_retry)
    return policy.with_delay(FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS).with_timeout(RETRY_SECONDS)


def _client(access: GcsAccess) -> Any:
    storage = require("google.cloud.storage")
    from requests.adapters import HTTPAdapter

    options = {"api_endpoint": access.endpoint_url} if access.endpoint_url else None
    client = storage.Client(project=None, credentials=_credentials(access), client_options=options)
    # For its traces, the SDK would ask for the settings of each bucket, which few roles may read.
    client._bucket_metadata_cache = None
    if not getattr(client._http, "is_mtls", False):
        for scheme in ("http://", "https://"):  # The default keeps 10 connections, and reopens the others each time.
            client._http.mount(scheme, HTTPAdapter(pool_maxsize=2 * CONCURRENCY))
    return client


def _credentials(access: GcsAccess) -> Any:
    """None leaves it to the SDK: Application Default Credentials, or none at all with STORAGE_EMULATOR_HOST."""
    import google.auth
    from google.auth import credentials, impersonated_credentials

    if access.flag("anonymous"):
        return credentials.AnonymousCredentials()
    identity = None
    if access.credentials_json:
        identity, _ = google.auth.load_credentials_from_dict(access.mapping("credentials_json"), _SCOPES)
    elif access.credentials_file:
        identity, _ = google.auth.load_credentials_from_file(access.credentials_file, _SCOPES)
    if not access.impersonation_chain:
        return identity
    if identity is None:
        identity, _ = google.auth.default(_SCOPES)
    *delegates, target = (name.strip() for name in access.impersonation_chain.split(","))
    return impersonated_credentials.Credentials(identity, target, _SCOPES, delegates)
