"""The plugin, which adds the Datasets page, each run's Data report tab, and the timetable that names runs."""

from airflow.plugins_manager import AirflowPlugin

from tfr_ops.airflow import pages
from tfr_ops.airflow.timetable import PartitionTimetable


class TfrOpsPlugin(AirflowPlugin):
    """Airflow's plugin for tfr-ops. It takes no arguments: import it in a file in Airflow's plugins folder."""

    name = "tfr_ops"
    fastapi_apps = pages.FASTAPI_APPS
    external_views = pages.EXTERNAL_VIEWS
    timetables = [PartitionTimetable]
