"""Endpoints, credentials and settings of the cloud stores. Each has a variable, so that other processes get it too."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from tfr_ops.errors import UsageError, suggest
from tfr_ops.storage.renewal import Keys


def _setting(variable: str, *, secret: bool = False) -> Any:
    return field(default=None, repr=not secret, metadata={"variable": variable})


@dataclass(frozen=True)
class CloudAccess:
    """The settings for one cloud. Every value is text, and what is left out comes from the SDK's usual chain."""

    @classmethod
    def from_environment(cls, role: str) -> Self:
        """The settings for "source" or "destination" alone, such as TFR_OPS_SOURCE_AWS_ENDPOINT_URL."""
        return cls(**{name: os.environ.get(variable) or None for name, variable in cls._variables(role).items()})

    def to_environment(self, role: str) -> dict[str, str]:
        values = {variable: getattr(self, name) for name, variable in self._variables(role).items()}
        return {variable: value for variable, value in values.items() if value}

    def with_options(self, options: Mapping[str, Any], uri: str = "") -> Self:
        """These settings, with the values of `options` that are not empty put over them."""
        known = [setting.name for setting in fields(self)]
        for name in options:
            if name not in known:
                raise UsageError(
                    f'The storage_options for {uri} are invalid: unknown key "{name}". {suggest(str(name), known)}'
                )
        given = {}
        for name, value in options.items():
            if value not in (None, "", {}):
                given[name] = value if isinstance(value, str) else json.dumps(value)
        return replace(self, **given)

    def flag(self, name: str) -> bool:
        value = (getattr(self, name) or "false").lower()
        if value not in ("true", "false", "1", "0"):
            raise UsageError(f"The storage option {name} must be true or false, not {value!r}.")
        return value in ("true", "1")

    def mapping(self, name: str) -> dict[str, Any]:
        try:
            value = json.loads(getattr(self, name) or "{}")
        except ValueError:
            value = None
        if not isinstance(value, dict):  # It is not quoted, since it may hold a secret.
            raise UsageError(f"The storage option {name} must be a JSON object.")
        return value

    @classmethod
    def _variables(cls, role: str) -> dict[str, str]:
        return {setting.name: f"TFR_OPS_{role.upper()}_{setting.metadata['variable']}" for setting in fields(cls)}


@dataclass(frozen=True)
class S3Access(CloudAccess):
    endpoint_url: str | None = _setting("AWS_ENDPOINT_URL")
    region_name: str | None = _setting("AWS_DEFAULT_REGION")
    aws_access_key_id: str | None = _setting("AWS_ACCESS_KEY_ID", secret=True)
    aws_secret_access_key: str | None = _setting("AWS_SECRET_ACCESS_KEY", secret=True)
    aws_session_token: str | None = _setting("AWS_SESSION_TOKEN", secret=True)
    key_file: str | None = _setting("AWS_KEY_FILE")
    """A file in which another process keeps newer keys than these."""
    verify: str | None = _setting("AWS_VERIFY")
    """true, false, or the path of a CA bundle."""
    config_kwargs: str | None = _setting("AWS_CONFIG_KWARGS", secret=True)
    """For botocore's Config. A proxy's URL may hold a password."""
    server_side_encryption: str | None = _setting("AWS_SERVER_SIDE_ENCRYPTION")
    sse_kms_key_id: str | None = _setting("AWS_SSE_KMS_KEY_ID")
    requester_pays: str | None = _setting("AWS_REQUESTER_PAYS")

    @property
    def keys(self) -> Keys:
        return {
            "access_key": self.aws_access_key_id,
            "secret_key": self.aws_secret_access_key,
            "token": self.aws_session_token,
        }


@dataclass(frozen=True)
class GcsAccess(CloudAccess):
    endpoint_url: str | None = _setting("GCS_ENDPOINT_URL")
    credentials_file: str | None = _setting("GOOGLE_APPLICATION_CREDENTIALS")
    credentials_json: str | None = _setting("GCS_CREDENTIALS_JSON", secret=True)
    impersonation_chain: str | None = _setting("GCS_IMPERSONATION_CHAIN")
    """Service accounts, with commas between them. The last one makes the requests."""
    anonymous: str | None = _setting("GCS_ANONYMOUS")
    billing_project: str | None = _setting("GCS_BILLING_PROJECT")
    """The project that pays for requests to a requester-pays bucket."""


@dataclass(frozen=True)
class AzureAccess(CloudAccess):
    connection_string: str | None = _setting("AZURE_STORAGE_CONNECTION_STRING", secret=True)
    account_name: str | None = _setting("AZURE_STORAGE_ACCOUNT")
    account_url: str | None = _setting("AZURE_STORAGE_ACCOUNT_URL")
    account_key: str | None = _setting("AZURE_STORAGE_KEY", secret=True)
    sas_token: str | None = _setting("AZURE_STORAGE_SAS_TOKEN", secret=True)
    tenant_id: str | None = _setting("AZURE_TENANT_ID")
    client_id: str | None = _setting("AZURE_CLIENT_ID")
    """The id of an application or, without a secret, of a managed identity."""
    client_secret: str | None = _setting("AZURE_CLIENT_SECRET", secret=True)
    authority: str | None = _setting("AZURE_AUTHORITY_HOST")
    client_kwargs: str | None = _setting("AZURE_CLIENT_KWARGS", secret=True)
    """For the SDK's client, such as `proxies` and `connection_verify`."""

    def or_usual_variables(self) -> Self:
        """These settings, with the account of Azure's command line if they name none. Its SDK ignores that one."""
        if self.connection_string or self.account_name or self.account_url:
            return self
        names = ["account_name", "account_url"]
        if not (self.account_key or self.sas_token or self.client_id):
            names += ["connection_string", "account_key", "sas_token"]
        variables = {setting.name: setting.metadata["variable"] for setting in fields(self)}
        return self.with_options({name: os.environ.get(variables[name]) for name in names})


@dataclass(frozen=True)
class StoreAccess:
    """The settings of the source or of the destination, whichever cloud it is in."""

    s3: S3Access = field(default_factory=S3Access)
    gcs: GcsAccess = field(default_factory=GcsAccess)
    azure: AzureAccess = field(default_factory=AzureAccess)

    @classmethod
    def from_environment(cls, role: str) -> Self:
        return cls(
            S3Access.from_environment(role), GcsAccess.from_environment(role), AzureAccess.from_environment(role)
        )

    def to_environment(self, role: str) -> dict[str, str]:
        return self.s3.to_environment(role) | self.gcs.to_environment(role) | self.azure.to_environment(role)
