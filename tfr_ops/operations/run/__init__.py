"""A run, as tasks that the command performs one after another, and Airflow each in a process of its own.

    run    what was asked for: one partition (`partition`), or a rebuild of all (`rebuild`)
    task   one call of a run, as a JSON document (`tasks`), which `performing` carries out
    share  one task's part of a pass

Both kinds of run take their jobs through the stages with a `Runner`.
"""
