"""What the fields of each type of Airflow connection mean for a store.

Google's and Azure's are read directly, since their providers would bring a hundred other SDKs.
"""

import json
from typing import Any

from airflow.sdk.log import mask_secret

from tfr_ops.errors import StoreError, UsageError
from tfr_ops.storage.access import AzureAccess, GcsAccess, S3Access

_TYPES = {"s3": ("aws", "s3"), "gs": ("google_cloud_platform", "gcp"), "az": ("wasb", "azure", "adls")}


def check_type(connection: Any, scheme: str) -> None:
    """Refuse another cloud's connection. It would look empty, and so stand for the machine's own credentials."""
    if any(connection.conn_type in types for other, types in _TYPES.items() if other != scheme):
        raise UsageError(
            f'The Airflow connection "{connection.conn_id}" has the type {connection.conn_type}, '
            f"and {scheme}:// needs {_TYPES[scheme][0]}. Name another in the spec."
        )


def s3_access(connection: Any) -> S3Access:
    """The settings in an `aws` connection. Its hook gives only the credentials; tfr-ops makes the requests."""
    from airflow.providers.amazon.aws.hooks.base_aws import AwsGenericHook
    from airflow.providers.amazon.aws.utils.connection_wrapper import AwsConnectionWrapper
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        settings = AwsConnectionWrapper(connection)
    except (TypeError, BotoCoreError) as error:
        raise UsageError(f'The Airflow connection "{connection.conn_id}" is invalid: {error}') from None
    given = {"verify": settings.verify, "config_kwargs": connection.extra_dejson.get("config_kwargs")}
    if settings.aws_access_key_id or settings.role_arn or settings.profile_name:  # Else boto3 renews the machine's.
        hook = AwsGenericHook(connection.conn_id, client_type="s3")
        hook.conn_config = settings  # Its own lookup would turn to the machine's credentials if it failed.
        try:
            keys = hook.get_credentials()
        except (BotoCoreError, ClientError) as error:
            raise StoreError(f'The Airflow connection "{connection.conn_id}" gave no credentials: {error}') from None
        given |= {
            "aws_access_key_id": keys.access_key,
            "aws_secret_access_key": keys.secret_key,
            "aws_session_token": keys.token,
        }
    return S3Access(settings.get_service_endpoint_url("s3"), settings.region_name).with_options(given)


def gcs_access(connection: Any) -> GcsAccess:
    extra = _extra(connection)
    for name in ("key_secret_name", "idp_issuer_url"):
        if extra.get(name):
            raise UsageError(
                f'The Airflow connection "{connection.conn_id}" has {name}, which is not supported. '
                "Use keyfile_dict, key_path, credential_config_file or the machine's credentials."
            )
    file = extra.get("key_path") or extra.get("credential_config_file")
    chain = extra.get("impersonation_chain")
    inline = extra.get("keyfile_dict") or None
    file_is_json = isinstance(file, dict) or str(file).startswith("{")
    if not inline and file_is_json:
        inline = file
    access = GcsAccess().with_options(
        {
            "endpoint_url": extra.get("endpoint_url"),
            "credentials_file": None if inline else file,
            "credentials_json": inline,
            "impersonation_chain": ",".join(chain) if isinstance(chain, list) else chain,
            "anonymous": extra.get("is_anonymous"),
            "billing_project": extra.get("quota_project_id"),
        }
    )
    _mask(access.credentials_json)
    return access


def azure_access(connection: Any) -> AzureAccess:
    """In the order of the provider's hook: a connection string, an application, a key, a SAS token, an identity."""
    extra = _extra(connection)
    tenant = extra.get("tenant_id") or extra.get("tenantId")
    host = connection.host
    if not host and not tenant:  # With a tenant, the login is an application's id. Without, it names the account.
        host = connection.login
    client_kwargs = {name: extra[name] for name in ("proxies", "connection_verify") if name in extra}
    given: dict[str, Any] = {"client_kwargs": client_kwargs}
    token = extra.get("sas_token") or ""
    if token.startswith("http"):
        host, _, token = token.partition("?")
    if extra.get("connection_string"):
        given["connection_string"] = extra["connection_string"]
    elif not host:
        raise UsageError(
            f'The Airflow connection "{connection.conn_id}" names no storage account. Give it as the host.'
        )
    else:
        given["account_url"] = _account_url(host)
        key = extra.get("shared_access_key")
        if not key and not token:
            key = connection.password or extra.get("account_key")
        if tenant:
            given["tenant_id"] = tenant
            given["client_id"] = connection.login
            given["client_secret"] = connection.password
            given["authority"] = extra.get("client_secret_auth_config", {}).get("authority")
        elif key or token:
            given["account_name"] = connection.login
            given["account_key"] = key
            given["sas_token"] = token
        else:
            given["client_id"] = extra.get("managed_identity_client_id")
            given["tenant_id"] = extra.get("workload_identity_tenant_id")
    access = AzureAccess().with_options(given)
    _mask(access.connection_string, access.account_key, access.sas_token)
    return access


def _account_url(host: str) -> str:
    """The URL for a connection's host, which is a URL, a host name or just the account's name."""
    if "://" in host:
        return host
    return f"https://{host}" if "." in host else f"https://{host}.blob.core.windows.net"


def _extra(connection: Any) -> dict[str, Any]:
    """The connection's extra fields, without the `extra__<type>__` that Airflow's older forms put before a name."""
    try:
        extra = json.loads(connection.extra or "{}")
        return {name.removeprefix(f"extra__{connection.conn_type}__"): value for name, value in extra.items()}
    except (ValueError, AttributeError):
        raise UsageError(f'The extra of the Airflow connection "{connection.conn_id}" is not a JSON object.') from None


def _mask(*secrets: str | None) -> None:
    for secret in filter(None, secrets):
        mask_secret(secret)
