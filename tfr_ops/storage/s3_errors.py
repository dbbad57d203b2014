"""S3's error replies as errors that name the cause and the fix. Each keeps S3's own message."""

from http import HTTPStatus
from typing import Any

from tfr_ops.errors import StoreError, TfrOpsError, UsageError
from tfr_ops.storage.base import NotFound

THROTTLED = {"SlowDown", "Throttling", "ThrottlingException", "KMS.ThrottlingException", "RequestLimitExceeded"}
_BAD_CREDENTIALS = {"InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "ExpiredToken", "InvalidTokenId"}
_TRANSIENT = {"RequestTimeout", "BadDigest", "IncompleteBody", "XAmzContentChecksumMismatch"}
_WRITES = {"PutObject", "CreateMultipartUpload"}
RESTORE = "Restore it with `aws s3api restore-object`, and run again when that has finished."


class RequestRejected(StoreError):
    """The store's definite answer to a request, which the caller may have expected."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class DeniedWithoutCause(UsageError):
    """A denial that gives no reason, since the reply to HEAD has no body."""


def status_of(error: Any) -> int:
    return error.response["ResponseMetadata"].get("HTTPStatusCode", HTTPStatus.INTERNAL_SERVER_ERROR)


def failure(uri: str, cause: Exception) -> StoreError:
    return StoreError(
        f"{uri}: the store failed: {str(cause).rstrip('.')}. Check AWS_ENDPOINT_URL and the network, "
        "then run again. AWS_MAX_ATTEMPTS sets how often a request is tried."
    )


def error_for_reply(error: Any, bucket: str, uri: str) -> TfrOpsError:
    details = error.response["Error"]
    status = status_of(error)
    code = details.get("Code") or ""
    message = (details.get("Message") or "").rstrip(".")
    answer = f"The store answered: {message} ({code})."
    if status == HTTPStatus.NOT_IMPLEMENTED:
        return UsageError(f"The store of {uri} lacks a feature that is needed, such as conditional writes. {answer}")
    if code in THROTTLED or status == HTTPStatus.TOO_MANY_REQUESTS:
        return StoreError(
            f"{uri}: requests are still throttled after every retry. {answer} "
            "Run again with fewer workers or tasks at a time, or raise AWS_MAX_ATTEMPTS."
        )
    if status == HTTPStatus.CONFLICT:
        return RequestRejected(f"{uri}: another write is in progress. {answer} Run again.", status)
    is_server_fault = status >= HTTPStatus.INTERNAL_SERVER_ERROR
    failed_midway = status == HTTPStatus.OK  # A long request, such as completing an upload, sends its status first.
    if is_server_fault or failed_midway or status == HTTPStatus.REQUEST_TIMEOUT or code in _TRANSIENT:
        return failure(uri, error)
    if code == "NoSuchBucket":
        return UsageError(f'The bucket "{bucket}" does not exist. Create it, or correct {uri}.')
    if code in _BAD_CREDENTIALS:
        return UsageError(
            f"The store refused the credentials for {uri}. {answer} "
            "Check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the Airflow connection."
        )
    if code == "InvalidObjectState":
        tier = details.get("AccessTier") or details.get("StorageClass")
        archived = f"archived in {tier}" if tier else "archived"
        return UsageError(f"{uri} is {archived}, and cannot be read. {answer} {RESTORE}")
    if code == "RequestTimeTooSkewed" or (code == "AccessDenied" and "not valid yet" in message):
        return StoreError(f"The clock of this machine is wrong, so {uri} is refused. {answer} Set it, as with NTP.")
    if code.startswith("KMS.") or "kms:" in message or "KMS" in message or "customer master key" in message:
        return UsageError(
            f"The KMS key of {uri} cannot be used. {answer} The key must be enabled, and both its policy and the "
            "caller's must allow kms:Decrypt, and for writing kms:GenerateDataKey."
        )
    if status in (HTTPStatus.BAD_REQUEST, HTTPStatus.FORBIDDEN) and code == str(status):
        return DeniedWithoutCause(f"Access to {uri} is denied. Check the credentials and their policy.")
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        if error.operation_name in _WRITES:
            setting = "If the bucket demands encryption headers, set the storage option sse_kms_key_id."
        else:
            setting = "If the requester pays for this bucket, set the storage option requester_pays."
        return UsageError(f"Access to {uri} is denied. {answer} Check the credentials and their policy. {setting}")
    if status == HTTPStatus.NOT_FOUND:
        return NotFound(f"{uri} does not exist.")
    return RequestRejected(f"{uri}: the store answered {code}: {message}.", status)
