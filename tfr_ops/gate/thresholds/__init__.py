"""Every number that decides a verdict, with its reason. The numbers of single metrics are in `learned.followed`.

`learning` has those on history, bands and roles, `numbers` and `text` those on a feature's values, and `records` those
on presence, whole records and splits. Each class is a namespace for one rule. Shares run from 0 to 1. A *spread* is
the distance from a feature's 5th percentile to its 95th, and a *gross* fault is one that blocks.
"""
