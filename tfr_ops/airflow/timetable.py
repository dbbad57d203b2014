"""A schedule whose runs are named after the period that they read."""

from datetime import timedelta
from typing import Any

from airflow.timetables.interval import CronDataIntervalTimetable

_SHORTEST_DAY = timedelta(hours=23)
"""The day on which summer time begins."""


class PartitionTimetable(CronDataIntervalTimetable):
    """Airflow names and lists a run by its `run_after`, which is the end of its period and so the next day.

    A run is only created once its period is over. From then on any earlier moment does as well, so this gives it one
    inside the period. When the next run is due does not change.
    """

    def next_dagrun_info(self, *, last_automated_data_interval: Any, restriction: Any) -> Any:
        info = super().next_dagrun_info(
            last_automated_data_interval=last_automated_data_interval, restriction=restriction
        )
        is_backfill = restriction.catchup and restriction.latest is not None
        return self._named(info) if is_backfill else info

    def next_run_info_from_dag_model(self, *, dag_model: Any) -> Any:
        return self._named(super().next_run_info_from_dag_model(dag_model=dag_model))

    def _named(self, info: Any) -> Any:
        """The run with a `run_after` inside its period, once that period is over."""
        period = info and info.data_interval
        if not period or period.end.is_future():
            return info
        start = period.start.in_timezone(self._timezone)
        # Noon is the same day in nearly every browser's time zone.
        moment = start.set(hour=12, minute=0) if period.end - period.start >= _SHORTEST_DAY else start
        # No cron expression gives this second, so no run of Airflow's own timetable has this name already.
        return info._replace(run_after=moment.add(seconds=1))
