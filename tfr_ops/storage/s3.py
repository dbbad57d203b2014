"""A prefix of an S3 bucket as a store."""

import math
import random
import re
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from http import HTTPStatus
from itertools import chain
from typing import Any, TypeVar

from tfr_ops.errors import StoreError, TfrOpsError, UsageError
from tfr_ops.spill import batched
from tfr_ops.storage.access import S3Access
from tfr_ops.storage.base import NotFound, ObjectInfo, Upload, fetch_ahead
from tfr_ops.storage.bucket import PARTS_AT_ONCE, BucketStore
from tfr_ops.storage.content_encoding import StoredBytes, compression_of
from tfr_ops.storage.object_file import ReadRange
from tfr_ops.storage.s3_client import DEFAULT_MAX_ATTEMPTS, borrow_client
from tfr_ops.storage.s3_errors import (
    RESTORE,
    THROTTLED,
    DeniedWithoutCause,
    RequestRejected,
    error_for_reply,
    failure,
)

T = TypeVar("T")

PART_SIZE = 16 * 2**20
_MAX_PARTS = 10_000
_MAX_KEYS_TO_DELETE = 1000
"""S3's limit for one request."""

# For the failures that boto3 does not retry.
ATTEMPTS = 8
BACKOFF_SECONDS = 0.025
_MAX_DOUBLINGS = 10

_ARCHIVE_CLASSES = {"GLACIER", "DEEP_ARCHIVE"}
_NAMED_AS_COMPRESSED = re.compile(r"\.(t?gz|gzip|zstd?|br)$", re.I)
_ENCRYPTIONS = ("AES256", "aws:kms", "aws:kms:dsse")


class _TruncatedBody(Exception):
    """An object's bytes stopped early, or failed their checksum."""


class S3Store(BucketStore):
    scheme = "s3"
    how_to_restore = RESTORE
    lists_encodings = False

    def __init__(self, bucket: str, prefix: str, access: S3Access, *, is_source: bool = False) -> None:
        super().__init__(bucket, prefix, is_source=is_source)
        self.access = access
        self._in_bucket: dict[str, Any] = {"Bucket": bucket}
        if access.flag("requester_pays"):
            self._in_bucket["RequestPayer"] = "requester"
        self._configured_encryption = _encryption_of(access)
        self._inherits_from: str | None = None
        self._lists_only_folders = False

    def inherit_kms_key(self, prefix: str) -> None:
        """Unless the settings name an encryption, write with the KMS key of the newest object under `prefix`, if any.

        The key is looked up at the first write, so that reading costs no further request.
        """
        self._inherits_from = prefix

    @cached_property
    def _encryption(self) -> dict[str, str]:
        """The headers that say how a new object is encrypted."""
        if self._configured_encryption or self._inherits_from is None:
            return self._configured_encryption
        newest = max(self.list(self._inherits_from), key=lambda info: info.modified, default=None)
        head = self._head(newest.key) if newest else None
        # S3 reports AES256 also where nobody asked for it. To send that would override a bucket's later default key.
        if head is None or "SSEKMSKeyId" not in head:
            return {}
        return {name: head[name] for name in ("ServerSideEncryption", "SSEKMSKeyId")}

    def _fetch(self, key: str, start: int, end: int | None, etag: str | None) -> StoredBytes:
        options = self._at(key)
        if start or end is not None:
            last_byte = "" if end is None else end - 1
            options["Range"] = f"bytes={start}-{last_byte}"
        if etag is not None:
            options["IfMatch"] = f'"{etag}"'
        try:
            data, headers = self._call(key, lambda s3: _read_body(s3.get_object(**options)))
        except RequestRejected as error:
            if error.status == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                return StoredBytes(b"")
            if error.status == HTTPStatus.PRECONDITION_FAILED:
                raise self._changed(key) from None
            raise
        return StoredBytes(data, _compression_of(key, headers), self.uri(key))

    def has_encoding(self, info: ObjectInfo) -> bool:
        return _compression_of(info.key, self._head(info.key) or {}) is not None

    def write(self, key: str, data: bytes) -> None:
        request = self._at(key) | self._encryption | {"Body": data}
        self._call(key, lambda s3: s3.put_object(**request))

    def _create(self, key: str, size: int, read: ReadRange) -> bool:
        """A conflict means that another write to the key is in progress. The next attempt shows which one won."""
        attempt = 1
        while True:
            try:
                if size > PART_SIZE:
                    return self._create_in_parts(key, size, read)
                request = self._at(key) | self._encryption | {"Body": read(0, size), "IfNoneMatch": "*"}
                self._call(key, lambda s3: s3.put_object(**request))  # noqa: B023
                return True
            except RequestRejected as error:
                if error.status == HTTPStatus.PRECONDITION_FAILED:
                    return False
                if error.status != HTTPStatus.CONFLICT or attempt == ATTEMPTS:
                    raise
            _pause(attempt)
            if size > PART_SIZE and self.stat(key):
                return False
            attempt += 1

    def _create_in_parts(self, key: str, size: int, read: ReadRange) -> bool:
        """boto3's `upload_fileobj` does not take IfNoneMatch, so it could replace an object.

        S3 does not complete an upload that has met a conflict, so each attempt makes its own.
        """
        part_size = max(PART_SIZE, math.ceil(size / _MAX_PARTS))
        request = self._at(key) | self._encryption
        begun = self._call(key, lambda s3: s3.create_multipart_upload(**request))
        upload = self._at(key) | {"UploadId": begun["UploadId"]}

        def send(start: int) -> dict[str, Any]:
            number = start // part_size + 1
            body = read(start, start + part_size)
            reply = self._call(key, lambda s3: s3.upload_part(**upload, PartNumber=number, Body=body))
            return {"PartNumber": number, "ETag": reply["ETag"]}

        created = False
        try:
            parts = {"Parts": list(fetch_ahead(send, range(0, size, part_size), ahead=PARTS_AT_ONCE))}
            self._call(key, lambda s3: s3.complete_multipart_upload(**upload, MultipartUpload=parts, IfNoneMatch="*"))
            created = True
        except NotFound:  # The upload is gone: an attempt whose reply was lost may have completed it.
            if self.stat(key) is None:
                raise StoreError(f"The upload of {self.uri(key)} was aborted. Run again.") from None
        finally:
            if not created:
                with suppress(TfrOpsError):
                    self.abort(Upload(key, upload["UploadId"], 0))
        return created

    def stat(self, key: str) -> ObjectInfo | None:
        if (head := self._head(key)) is None:
            return None
        restored = 'ongoing-request="false"' in head.get("Restore", "")
        in_archive_class = head.get("StorageClass") in _ARCHIVE_CLASSES
        in_archive_tier = "ArchiveStatus" in head  # Of Intelligent-Tiering.
        archived = in_archive_tier or (in_archive_class and not restored)
        modified = head["LastModified"].timestamp()
        return ObjectInfo(key, head["ContentLength"], head["ETag"].strip('"'), modified, archived)

    def _head(self, key: str) -> dict[str, Any] | None:
        with suppress(NotFound):
            try:
                return self._call(key, lambda s3: s3.head_object(**self._at(key)))
            except DeniedWithoutCause:
                self.read(key, 0, 1)  # It fails likewise, and its reply says why.
                raise
        return None

    def list(self, prefix: str = "") -> Iterator[ObjectInfo]:
        for page in self._listing(prefix):
            for item in page.get("Contents", ()):
                key = item["Key"].removeprefix(self.prefix)
                archived = item.get("StorageClass") in _ARCHIVE_CLASSES
                yield ObjectInfo(key, item["Size"], item["ETag"].strip('"'), item["LastModified"].timestamp(), archived)

    def _listing(self, prefix: str) -> Iterator[dict[str, Any]]:
        """The pages of a listing. A directory bucket, as of S3 Express, refuses a prefix that ends inside a name."""
        name = self._name(prefix)
        is_folder = not name or name.endswith("/")
        pages = self._pages(prefix, "list_objects_v2", name)
        if is_folder:
            return pages
        if not self._lists_only_folders:
            try:
                return chain([next(pages)], pages)
            except RequestRejected as error:
                if error.status != HTTPStatus.BAD_REQUEST:
                    raise
                self._lists_only_folders = True
        return self._listing_by_folders(prefix)

    def _listing_by_folders(self, prefix: str) -> Iterator[dict[str, Any]]:
        """List one level of the folder above, and then only those of its folders that have the prefix."""
        name = self._name(prefix)
        above = name[: name.rfind("/") + 1]
        for page in self._pages(prefix, "list_objects_v2", above, Delimiter="/"):
            yield {"Contents": [item for item in page.get("Contents", ()) if item["Key"].startswith(name)]}
            for folder in page.get("CommonPrefixes", ()):
                if folder["Prefix"].startswith(name):
                    yield from self._pages(prefix, "list_objects_v2", folder["Prefix"])

    def delete(self, keys: Iterable[str]) -> None:
        for names in batched(map(self._name, keys), _MAX_KEYS_TO_DELETE):
            self._delete_batch(names)

    def _delete_batch(self, names: Iterable[str]) -> None:
        """The reply is 200 even if some keys were throttled, so boto3 does not retry those."""
        for attempt in range(1, DEFAULT_MAX_ATTEMPTS + 1):
            request = self._in_bucket | {"Delete": {"Objects": [{"Key": name} for name in names], "Quiet": True}}
            reply = self._call("", lambda s3: s3.delete_objects(**request))  # noqa: B023
            errors = [error for error in reply.get("Errors", ()) if error["Code"] != "NoSuchKey"]
            if not errors:
                return
            for error in errors:
                if error["Code"] not in (*THROTTLED, "InternalError") or attempt == DEFAULT_MAX_ATTEMPTS:
                    raise StoreError(f"Cannot delete s3://{self.bucket}/{error['Key']}: {error['Message']}")
            names = [error["Key"] for error in errors]
            _pause(attempt)

    def unfinished_uploads(self) -> Iterator[Upload]:
        # MinIO takes a prefix here only for a whole key, and otherwise answers with nothing.
        for prefix in (self.prefix, ""):
            has_uploads = False
            for page in self._pages("", "list_multipart_uploads", prefix):
                for item in page.get("Uploads", ()):
                    if item["Key"].startswith(self.prefix):
                        has_uploads = True
                        key = item["Key"].removeprefix(self.prefix)
                        yield Upload(key, item["UploadId"], item["Initiated"].timestamp())
            server = page["ResponseMetadata"]["HTTPHeaders"].get("server", "")
            if has_uploads or "minio" not in server.lower():
                return

    def abort(self, upload: Upload) -> None:
        with suppress(NotFound):
            self._call(upload.key, lambda s3: s3.abort_multipart_upload(**self._at(upload.key), UploadId=upload.id))

    def retention_note(self, key: str) -> str | None:
        try:
            versioned = "Status" in self._call("", lambda s3: s3.get_bucket_versioning(Bucket=self.bucket))
        except (UsageError, RequestRejected):  # Without s3:GetBucketVersioning, an object's headers show it.
            versioned = "VersionId" in (self._head(key) or {})
        if not versioned:
            return None
        rule = {
            "ID": "tfr-ops",
            "Status": "Enabled",
            "Filter": {"Prefix": self.prefix},
            "NoncurrentVersionExpiration": {"NoncurrentDays": 7},
            "Expiration": {"ExpiredObjectDeleteMarker": True},
        }
        return self._versioned_note(rule)

    def _at(self, key: str) -> dict[str, Any]:
        """The arguments of a request that name this object."""
        return self._in_bucket | {"Key": self._name(key)}

    def _call(self, key: str, request: Callable[[Any], T]) -> T:
        """Make a request, and again if its reply is cut short after the headers, which boto3 does not retry."""
        from urllib3.exceptions import HTTPError

        with self._client(key) as s3:
            for attempt in range(1, ATTEMPTS):
                with suppress(_TruncatedBody, HTTPError):  # boto3 lets urllib3's error out for a truncated error reply.
                    return request(s3)
                _pause(attempt)
            return request(s3)

    def _pages(self, key: str, operation: str, prefix: str, **options: str) -> Iterator[dict[str, Any]]:
        with self._client(key) as s3:
            yield from s3.get_paginator(operation).paginate(**self._in_bucket, Prefix=prefix, **options)

    @contextmanager
    def _client(self, key: str) -> Iterator[Any]:
        """Borrow a client, and turn its errors into ours."""
        from botocore import exceptions
        from botocore.parsers import ResponseParserError
        from urllib3.exceptions import HTTPError

        try:
            with borrow_client(self.access) as client:
                yield client
        except exceptions.ClientError as error:
            raise error_for_reply(error, self.bucket, self.uri(key)) from None
        except (exceptions.NoCredentialsError, exceptions.PartialCredentialsError):
            raise UsageError(
                f"No credentials for {self.uri(key)}. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
                "or AWS_PROFILE, or in Airflow give the spec an aws_conn_id."
            ) from None
        except exceptions.ParamValidationError:
            raise UsageError(f"{self.uri(key)} is not a valid S3 address. Check the bucket's name.") from None
        except (
            exceptions.ProfileNotFound,
            exceptions.ConfigParseError,
            exceptions.InvalidRetryConfigurationError,
            exceptions.InvalidS3AddressingStyleError,
            ValueError,
        ) as error:
            raise UsageError(f"Cannot use the S3 settings for {self.uri(key)}: {error}") from None
        except (exceptions.BotoCoreError, ResponseParserError, _TruncatedBody, HTTPError, OSError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise UsageError(
                    f"The certificate of the store of {self.uri()} is not trusted: {error}. Name its CA bundle in "
                    "AWS_CA_BUNDLE, or in the Airflow connection's `verify`."
                ) from None
            raise failure(self.uri(key), error) from None


def _encryption_of(access: S3Access) -> dict[str, str]:
    """The headers that a bucket's policy may demand on each new object."""
    kind = access.server_side_encryption
    if not kind and access.sse_kms_key_id:
        kind = "aws:kms"
    if kind and kind not in _ENCRYPTIONS:
        raise UsageError(f"server_side_encryption is {kind!r}. Choose from: {', '.join(_ENCRYPTIONS)}.")
    headers = {"ServerSideEncryption": kind, "SSEKMSKeyId": access.sse_kms_key_id}
    return {name: value for name, value in headers.items() if value}


def _pause(attempt: int) -> None:
    time.sleep(BACKOFF_SECONDS * 2 ** min(attempt, _MAX_DOUBLINGS) * random.uniform(0.5, 1))


def _compression_of(key: str, headers: dict[str, Any]) -> str | None:
    """S3's own tools decode nothing, so a file that is named as compressed is meant to be read so."""
    return None if _NAMED_AS_COMPRESSED.search(key) else compression_of(headers.get("ContentEncoding"))


def _read_body(reply: dict[str, Any]) -> tuple[bytes, dict[str, Any]]:
    from botocore.exceptions import BotoCoreError

    try:
        return reply["Body"].read(), reply
    except (BotoCoreError, OSError) as error:
        raise _TruncatedBody(error) from None
