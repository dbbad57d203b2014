"""Adds the Datasets page and each run's Data report tab to Airflow."""

from tfr_ops.airflow import TfrOpsPlugin

__all__ = ["TfrOpsPlugin"]
