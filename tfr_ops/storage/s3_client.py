"""boto3's clients, with the user's settings and retries that outlast throttling."""

import os
import random
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from http import HTTPStatus
from typing import Any

from tfr_ops.errors import UsageError
from tfr_ops.storage.access import S3Access
from tfr_ops.storage.bucket import CONNECT_SECONDS, MAX_CONNECT_ATTEMPTS, shared_client
from tfr_ops.storage.renewal import follow_key_file

DEFAULT_MAX_ATTEMPTS = 18
"""With this many attempts, boto3's random waits outlast a minute of SlowDown, and 135 s on average."""
_SECONDS_BETWEEN_WRITES = 1
"""Cloudflare R2 takes one write to a key in this time."""
_LONGEST_WAIT_SECONDS = 20


@contextmanager
def borrow_client(access: S3Access) -> Iterator[Any]:
    pool = shared_client(_ClientPool, access, ("AWS_",))
    with pool.lock:  # A session makes one client at a time.
        client = pool.idle.pop() if pool.idle else pool.create()
    try:
        yield client
    finally:
        pool.idle.append(client)


class _ClientPool:
    """One client for each concurrent request.

    A client has a retry quota. Threads that shared one would use it up within seconds of being throttled.
    """

    def __init__(self, access: S3Access) -> None:
        import boto3
        import botocore.session

        core = botocore.session.get_session()
        core.get_component("response_parser_factory").set_parser_defaults(timestamp_parser=_timestamp)
        settings = {
            "endpoint_url": access.endpoint_url,
            "region_name": access.region_name,
            "verify": _verify(access),
            "config": _config(core, access),
        }
        if access.key_file:
            follow_key_file(core, access.key_file, access.keys)
        else:
            settings |= {name: value for name, value in vars(access).items() if name.startswith("aws_")}
        self.create = partial(boto3.session.Session(botocore_session=core).client, "s3", **settings)
        self.idle: list[Any] = []
        self.lock = threading.Lock()


def _timestamp(value: str | float) -> Any:
    """Parse a time. boto3's own parser tries many spellings, which is half the CPU time of a listing."""
    from botocore.utils import parse_timestamp

    if isinstance(value, str) and value.endswith("Z"):
        return datetime.fromisoformat(value)
    return parse_timestamp(value)


def _verify(access: S3Access) -> bool | str | None:
    if access.verify is None:
        return None
    if access.verify.lower() in ("true", "false"):
        return access.flag("verify")
    if not os.path.exists(access.verify):
        raise UsageError(f"The CA bundle {access.verify} does not exist. Put it on every worker, or correct `verify`.")
    return access.verify


def _config(core: Any, access: S3Access) -> Any:
    from botocore import UNSIGNED
    from botocore.config import Config

    given = access.mapping("config_kwargs")
    retries = dict(given.get("retries") or {})
    retries.setdefault(
        "mode", os.environ.get("AWS_RETRY_MODE") or core.get_scoped_config().get("retry_mode", "standard")
    )
    if not retries.keys() & {"max_attempts", "total_max_attempts"}:
        configured_attempts = core.get_config_variable("max_attempts")
        retries["total_max_attempts"] = configured_attempts or DEFAULT_MAX_ATTEMPTS
        if not configured_attempts:
            core.register("needs-retry.s3", _give_up_on_wrong_endpoint)
    max_attempts = retries.get("total_max_attempts") or retries["max_attempts"] + 1
    core.register("needs-retry.s3", partial(_wait_after_too_many_requests, max_attempts))
    if given.get("signature_version") == "unsigned":
        given["signature_version"] = UNSIGNED
    try:
        return Config(**{"connect_timeout": CONNECT_SECONDS, **given, "retries": retries})
    except TypeError as error:
        raise UsageError(f"The config_kwargs for S3 are invalid: {error}. See botocore's Config.") from None


def _wait_after_too_many_requests(max_attempts: int, attempts: int, response: Any, **_: Any) -> float | None:
    """The seconds to wait before another attempt. boto3 knows throttling by AWS's codes, and not by the status 429."""
    if response is None or attempts >= max_attempts:
        return None
    reply, _parsed = response
    if reply.status_code != HTTPStatus.TOO_MANY_REQUESTS:
        return None
    return _SECONDS_BETWEEN_WRITES + random.uniform(0, min(2 ** (attempts - 1), _LONGEST_WAIT_SECONDS))


def _give_up_on_wrong_endpoint(attempts: int, caught_exception: Exception | None, **_: Any) -> None:
    from botocore.exceptions import ConnectionError as NoConnection

    if isinstance(caught_exception, NoConnection) and attempts >= MAX_CONNECT_ATTEMPTS:
        raise caught_exception
