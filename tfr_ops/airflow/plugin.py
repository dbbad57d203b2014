"""The plugin, which adds the Datasets page and each run's Data report tab."""

from airflow.plugins_manager import AirflowPlugin

from tfr_ops.airflow import pages


class TfrOpsPlugin(AirflowPlugin):
    name = "tfr_ops"
    fastapi_apps = pages.FASTAPI_APPS
    external_views = pages.EXTERNAL_VIEWS
