"""An answer holds only for the verdict that was shown."""

import pytest

from tests.airflow import stepwise
from tests.airflow.test_runs import DAY, daily, table

pytestmark = pytest.mark.airflow

BEFORE_APPROVE = ["ingest", "convert", "plan_transform", "validate"]


class Run:
    """Of a day that is blocked, since 1 of its 11 records is bad."""

    def __init__(self, airflow, project, name):
        self.airflow, self.project, self.path = airflow, project, str(project.path)
        daily(project, name, {"approval": True})
        self.deliver(bad=1)
        self.first = airflow.call(stepwise.start, self.path, DAY).question

    def deliver(self, bad):
        self.project.put(f"{DAY}/part.csv", table(10) + "11,oops\n" * bad)

    def clear(self, task_ids=None):
        return self.airflow.call(stepwise.clear, self.path, task_ids)

    def answer(self, question, choice="Accept once", fields=None):
        return self.airflow.call(stepwise.answer, self.path, question, choice, fields or question.fields)

    def published(self):
        """How many records the published build read."""
        catalog = self.project.catalog
        return catalog.latest() and catalog.manifest_of(catalog.latest(), DAY).counts.read


@pytest.fixture
def run(airflow, project, name):
    return Run(airflow, project, name)


def test_a_cleared_run_asks_about_its_new_verdict_whether_or_not_the_last_was_answered(run, airflow):
    assert "1 of 11 records" in run.first.body
    run.deliver(bad=5)
    second = run.clear().question
    assert "5 of 15 records" in second.body
    assert airflow.call(stepwise.on_the_pages, run.path) == (second.task_id, second.map_index, True)

    assert run.answer(run.first) == ("running", second)  # From a page that was left open.
    assert run.answer(second, "Reject") == ("failed", None)
    run.deliver(bad=7)
    third = run.clear().question
    assert "7 of 17 records" in third.body
    assert run.project.catalog.rejections_of(run.project.catalog.blocked_runs()) == {}

    assert run.answer(third) == ("success", None)
    assert run.published() == 17


@pytest.mark.parametrize("choice", ["Accept once", "Reject"])
def test_an_answer_does_not_pass_to_a_verdict_that_came_while_it_was_awaited(run, choice):
    run.deliver(bad=5)
    assert run.clear(BEFORE_APPROVE).question == run.first

    second = run.answer(run.first, choice, {"reason": "From a script."}).question

    assert run.published() is None
    assert run.project.catalog.rejections_of(run.project.catalog.blocked_runs()) == {}
    assert "5 of 15 records" in second.body


def test_the_same_findings_are_asked_about_in_the_same_place_and_a_form_of_another_report_does_not_count(run):
    assert run.clear().question == run.first

    assert run.answer(run.first, fields={"reason": None, "report": "another"}) == ("running", run.first)

    assert run.answer(run.first, fields={"reason": "From a script."}) == ("success", None)
    assert run.project.catalog.version().partitions[DAY].accepted.why == "From a script."


def test_corrected_data_is_published_without_a_question_that_is_still_open(run):
    run.deliver(bad=5)
    assert run.clear().question
    run.deliver(bad=0)

    assert run.clear() == ("success", None)
    assert run.project.catalog.version().partitions[DAY].accepted is None
