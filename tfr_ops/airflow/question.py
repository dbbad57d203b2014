"""The question that a blocked run puts under Required Actions."""

import string
from collections.abc import Sequence
from typing import Any

from airflow.sdk import Param

from tfr_ops.alerts.links import Pages
from tfr_ops.findings import heading
from tfr_ops.operations.run.tasks import Choice, Question

CHOICES: dict[str, Choice] = {"Accept once": "once", "Accept as the new normal": "new_normal", "Reject": "reject"}
REPORT = "report"
"""The hidden field of a question, and of its answer, with the keys of the reports that it is about."""
MAX_PARTITIONS = 20
"""How many partitions of a rebuild one question shows, and so decides on."""
_MAX_FINDINGS = 5


def post_question(context: Any, subject: str, questions: Sequence[Question], pages: Pages | None) -> list[str]:
    """Ask, and return the keys of the reports that Airflow shows. They are other ones if this task has asked before.

    It removes any earlier answer.
    """
    from airflow.sdk.execution_time.comms import CreateHITLDetailPayload
    from airflow.sdk.execution_time.task_runner import SUPERVISOR_COMMS

    keys = " ".join(question.key for question in questions)
    fields = {"reason": reason_field(subject), REPORT: Param(keys, type="string", const=keys, source="task")}
    request = CreateHITLDetailPayload(
        ti_id=context["ti"].id,
        options=list(CHOICES),
        subject=f"{subject} is blocked",
        body=question_body(questions, pages),
        multiple=False,
        params={key: field.serialize() for key, field in fields.items()},
        assigned_users=[],
    )
    stored: Any = SUPERVISOR_COMMS.send(request)
    return str((stored.params or {}).get(REPORT, {}).get("value", "")).split()


def reason_field(subject: str) -> Param:
    """The form's field for a reason. It names the data, since the subject may have scrolled out of sight."""
    about = f"The buttons below decide on {subject}. Your name and this reason are recorded."
    return Param(None, type=["string", "null"], title=f"Reason for {subject}", description=about, source="task")


def question_body(questions: Sequence[Question], pages: Pages | None) -> str:
    """In Markdown. Findings and reasons are others' text, so they are escaped."""
    paragraphs = []
    for question in questions:
        if len(questions) > 1:
            paragraphs.append(f"**{_as_text(question.result.partition or '')}**")
        paragraphs += _about(question, pages)
    records = sum(question.result.records.published for question in questions)
    advice = (
        f"Accepting publishes {records:,} records. Accepted **once**, they are left out of the baseline. "
        "As **the new normal**, they move the baseline and the schema, and all else that is blocked is judged again."
    )
    if len(questions) > 1:
        advice += " Only the first partition becomes the new normal. Each report has buttons for its partition alone."
    return "\n\n".join([*paragraphs, advice])


def _about(question: Question, pages: Pages | None) -> list[str]:
    result = question.result
    paragraphs = []
    if rejection := result.rejection:
        when = f"{rejection.created:%Y-%m-%d %H:%M} UTC"
        paragraphs.append(f"**{_as_text(rejection.who)} has rejected this data** on {when}: {_as_text(rejection.why)}")
    lines = []
    for finding in result.findings[:_MAX_FINDINGS]:
        topic = heading(finding.check, finding.feature)
        lines.append(f"- **{finding.severity}** ({_as_text(topic)}): {_as_text(finding.message)}")
    if more := result.findings[_MAX_FINDINGS:]:
        lines.append(f"- and {len(more)} more")
    paragraphs.append("\n".join(lines))
    paragraphs.append(
        f"[The report](<{pages.report(result.verdict)}>)" if pages else f"Report: {_as_text(result.report)}"
    )
    return paragraphs


def _as_text(text: str) -> str:
    """The text on one line, with a backslash before each mark that Markdown might act on."""
    one_line = " ".join(text.split())
    return "".join(f"\\{char}" if char in string.punctuation else char for char in one_line)
