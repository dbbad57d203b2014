"""Runs a plan's passes on an executor. It knows nothing of the order of the stages.

    job    one run over one partition, as ingest has fixed it
    pass   work over all of a job's records, which is planned on the store as units
    unit   a piece of a pass. It may run anywhere and any number of times, and is finished once its result is stored

`schedule` turns a plan into passes, `units` is what each does, `exchange` sorts records between them, and `workers`
hands the units to a `concurrent.futures.Executor`.
"""
