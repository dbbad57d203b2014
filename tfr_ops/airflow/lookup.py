"""Finding an Airflow connection, and telling a missing one from a secrets backend that is down.

Airflow's own lookup takes any failure of a backend for "not here", goes on to the next, and ends in "not defined".
"""

from typing import Any

from airflow.sdk import get_current_context
from airflow.sdk.exceptions import AirflowRuntimeError, AirflowSecretsBackendAccessDenied, ErrorType
from airflow.sdk.log import mask_secret

from tfr_ops.errors import StoreError, UsageError


def find_connection(conn_id: str) -> Any:
    """Get a connection. A missing one is an error, even `aws_default`: the machine's keys may lead elsewhere."""
    from airflow.sdk.execution_time.secrets import ExecutionAPISecretsBackend
    from airflow.sdk.execution_time.supervisor import ensure_secrets_backend_loaded

    for backend in ensure_secrets_backend_loaded():
        is_server = isinstance(backend, ExecutionAPISecretsBackend)
        try:
            connection = backend.get_connection(conn_id=conn_id)
            if is_server and connection is None:
                _confirm_absence(conn_id)
        except AirflowSecretsBackendAccessDenied:
            raise UsageError(f'This task may not read the Airflow connection "{conn_id}". Give it access.') from None
        except Exception as error:  # Its text may quote a secret. A later backend may hold another endpoint.
            raise StoreError(
                f'The Airflow connection "{conn_id}" cannot be read: the secrets backend {type(backend).__name__} '
                f"failed with {type(error).__name__}. Run again once it is back."
            ) from None
        if connection:
            if connection.password:
                mask_secret(connection.password)
            return connection
    if _is_later_task():  # The API server answers "not found" while its own backend is down.
        raise StoreError(f'Airflow does not find the connection "{conn_id}", so its secrets backend may be down.')
    raise UsageError(
        f'Airflow has no connection "{conn_id}". Add it under Admin > Connections, or correct the spec: '
        "one that names no connection uses the machine's credentials. "
        "If the connection is in a secrets backend that is down, clear the run once that is back."
    )


def _is_later_task() -> bool:
    """Whether other tasks of the run came before. A misspelt name would have stopped the first."""
    try:
        return bool(get_current_context()["task"].upstream_task_ids)
    except RuntimeError:  # The API server's pages run in no task.
        return False


def _confirm_absence(conn_id: str) -> None:
    """Raise unless the API server itself says "not found". The backend that asks it gives None for any error."""
    from airflow.sdk.execution_time.comms import ErrorResponse, GetConnection
    from airflow.sdk.execution_time.task_runner import SUPERVISOR_COMMS

    try:
        reply = SUPERVISOR_COMMS.send(GetConnection(conn_id=conn_id))
    except AirflowRuntimeError as error:
        reply = error.error
    if not isinstance(reply, ErrorResponse) or reply.error != ErrorType.CONNECTION_NOT_FOUND:
        raise ConnectionError
