"""`tfr-ops check` as a task."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from airflow.sdk import BaseOperator

from tfr_ops.airflow.alerting import Notifier, call_notifiers
from tfr_ops.airflow.connections import files_environment
from tfr_ops.airflow.failing import fail_for_good
from tfr_ops.airflow.links import run_link
from tfr_ops.errors import DataError, UsageError, error_of_process
from tfr_ops.operations.check.result import CheckResult, check_alert
from tfr_ops.scratch import scratch_folder
from tfr_ops.spec.airflow import Airflow

_MAX_ERROR_LENGTH = 2000


class CheckOperator(BaseOperator):
    """Puts TFRecord files from any writer through the gate, and fails, with no retry, if a finding is an error.

    It returns what `tfr-ops check --json` prints. `files`, `schema`, `expectations`, `baseline` and `report` are
    templates.

    Args:
        files: One or more files, folders or globs, on disk or in a bucket.
        schema: A TFDV schema, as text.
        expectations: A Great Expectations suite as JSON, or a list of expectations as in a spec.
        baseline: Files like `files`, against which drift is judged.
        allow_missing_baseline: Whether a baseline that has no files, as on a feed's first day, gives only a warning.
            With False it fails the task.
        report: Where to write the HTML report, on disk or in a bucket.
        alerts: Apprise URLs, which are sent any findings.
        notifiers: Airflow notifiers. Each is called if there are findings, with `alert.title` and `alert.body` in its
            context.
        aws_conn_id: The connection for s3://. Without one, the machine's credentials apply.
        gcp_conn_id: The same for gs://.
        azure_conn_id: The same for az://.
        task_id: The task's id.
        **operator_arguments: For Airflow's operator, such as `queue` or `retries`.
    """

    template_fields: Sequence[str] = ("files", "schema", "expectations", "baseline", "report")

    def __init__(
        self,
        *,
        files: Any,
        schema: str | os.PathLike[str] | None = None,
        expectations: str | os.PathLike[str] | Sequence[Mapping[str, Any]] | None = None,
        baseline: Any = None,
        allow_missing_baseline: bool = True,
        report: str | os.PathLike[str] | None = None,
        alerts: str | Sequence[str] = (),
        notifiers: Sequence[Notifier] = (),
        aws_conn_id: str | None = None,
        gcp_conn_id: str | None = None,
        azure_conn_id: str | None = None,
        task_id: str = "check",
        **operator_arguments: Any,
    ) -> None:
        super().__init__(task_id=task_id, **operator_arguments)
        self.files = _as_text(files)
        self.schema = _as_text(schema)
        self.expectations = _as_text(expectations)
        self.baseline = _as_text(baseline)
        self.report = _as_text(report)
        self._allow_missing_baseline = allow_missing_baseline
        self._alerts = _as_list(alerts)
        self._notifiers = notifiers
        self._connections = Airflow(aws_conn_id=aws_conn_id, gcp_conn_id=gcp_conn_id, azure_conn_id=azure_conn_id)

    def execute(self, context: Any) -> dict[str, Any]:
        """Run the check in a process of its own, so that Airflow's lives to report it if that is killed.

        Args:
            context: Airflow's context of the task.
        """
        link = run_link(context)
        try:
            result = self._check(link)
        except (UsageError, DataError) as error:
            fail_for_good(context, str(error))
        title, body = check_alert(result, link)
        if result.findings:
            call_notifiers(self._notifiers, context, title, body)
        for note in result.notes:
            self.log.info("Note: %s", note)
        if result.status == "blocked":
            context["ti"].xcom_push("return_value", result.model_dump(mode="json"))
            fail_for_good(context, f"{title}.\n{body}")
        self.log.info("%s", f"{title}.\n{body}" if result.findings else f"{result.records:,} records have passed.")
        return result.model_dump(mode="json")

    def _check(self, link: str) -> CheckResult:
        files = _as_list(self.files)
        if not files:
            raise UsageError("`files` is empty, so there is nothing to check.")
        with scratch_folder() as folder:
            options = [("schema", self.schema), ("expectations", self._suite(Path(folder))), ("output", self.report)]
            options += [("baseline", location) for location in _as_list(self.baseline)]
            given = {f"--{name}={value}": str(value) for name, value in options if value}
            command = [sys.executable, "-P", "-m", "tfr_ops", "check", "--json", f"--link={link}"]
            if self._allow_missing_baseline:
                command.append("--allow-missing-baseline")
            command += [*given, "--", *files]
            environment = os.environ | files_environment([*files, *given.values()], self._connections)
            environment |= {"TFR_OPS_ALERTS": " ".join(self._alerts), "TMPDIR": str(folder)}
            ended = subprocess.run(command, env=environment, capture_output=True, encoding="utf-8", errors="replace")
        if ended.returncode in (0, DataError.exit_code) and ended.stdout:
            return CheckResult.model_validate_json(ended.stdout.splitlines()[-1])
        message = ended.stderr.strip()[-_MAX_ERROR_LENGTH:] or f"The check ended with exit code {ended.returncode}."
        raise error_of_process(ended.returncode, message)

    def _suite(self, folder: Path) -> Any:
        """The path of the expectations, which are written to this folder if they are a list."""
        if not self.expectations or isinstance(self.expectations, str):
            return self.expectations
        path = folder / "expectations.json"
        path.write_text(json.dumps({"expectations": list(self.expectations)}, default=str))
        return path


def _as_text(value: Any) -> Any:
    """With paths as strings, since Airflow renders no other."""
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _as_list(value: Any) -> list[str]:
    return [value] if isinstance(value, str) and value else [str(item) for item in value or ()]
