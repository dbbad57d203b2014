"""What people and monitoring are shown.

`page` makes each verdict's report, which is one file with no script. The rest serves `diff`, `status`, `head` and the
pages in Airflow.
"""
