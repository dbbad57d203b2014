"""The rules whose limits come from the dataset's own history.

A *metric* is one figure of a partition, such as a feature's median; `followed` is the table of them. Its *track*
is its values over time (`past`), and its *band* the range in which chance keeps it (`bands`). A feature's *roles* say
which metrics and rules apply to it (`roles`). A rule raises an *alarm* (`alarms`), `causes` joins the alarms that go
together, and `rules` makes a finding of each cause. The numbers are in `gate.thresholds`.
"""
