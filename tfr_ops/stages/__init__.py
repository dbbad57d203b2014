"""The five stages, as plain functions from stored inputs to stored outputs. They share nothing but the store.

    job = ingest.ingest(context, partition)
    for stage in (convert, transform, validate):
        while pending := stage.next_pass(context, job):    # the next pass that has unfinished units
            for unit in pending.units:                     # anywhere, in any order, any number of times
                stage.run_unit(context, job, pending.folder, unit)
    result = publish.publish(context, job, validate.judge(context, job))

A Job, its PendingUnits and a verdict's key are small, and hold references only.
"""
