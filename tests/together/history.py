"""The things that happen to a dataset. Each method does one to the real dataset, and works out what it must then hold.

The rules are those of docs/concepts/guarantees.md and docs/reference/operations.md.
To add an event, write its method here and draw it in strategies.py.
"""

import operator
import random
from collections import Counter, defaultdict
from dataclasses import dataclass, replace

from tests.together.adding import JoinLabels, JoinUsers
from tests.together.looking_back import JoinAsOf
from tests.together.project import DAYS, LABEL_DAYS, USERS, correction, first_delivery

# What a run may end as. The manual leaves a few cases open; what is stored is checked in those too.
PASSES = frozenset({"published", "unchanged"})
BLOCKS = frozenset({"blocked"})
EITHER = PASSES | BLOCKS

TICKS = range(-3, 14)
"""The times that a rate can hold from. The last are after all records."""


@dataclass(frozen=True)
class Version:
    number: int
    days: dict
    """The inputs of each published day."""
    constants: dict


@dataclass(frozen=True)
class LastRun:
    inputs: object
    is_blocked: bool


def same_records(first, second):
    return Counter(first.rows) == Counter(second.rows)


class History:
    def __init__(self, project, reference, seed):
        self.project = project
        self.reference = reference
        self.join = project.recipe.join
        self.seed = seed
        self.versions = []
        """Those that `gc` has kept, oldest first."""
        self.retired = defaultdict(list)
        """By day, the inputs whose records were dropped or rolled back."""
        self.partly_undone = set()
        """The days that were rolled back to another build of the same records."""
        self.undone = defaultdict(list)
        """By day, the inputs that were rolled back to a build of the same source with another past."""
        self.last_runs = {}
        """By day, its last run outside a rebuild."""
        self.waiting = {}
        """By day, the inputs of a build that could be accepted, and the version that it was blocked under."""

    @property
    def latest(self):
        return self.versions[-1] if self.versions else Version(0, {}, {})

    def commit(self, number, days, constants):
        assert number == self.latest.number + 1
        self.versions.append(Version(number, days, constants))

    # What happens upstream.

    def begin(self, days, label_days):
        for day in DAYS[:days]:
            self.project.write_day(day, first_delivery(day, self.seed))
        if isinstance(self.join, JoinLabels):
            for day in LABEL_DAYS[:label_days]:
                self.project.write_labels(day, 0)
        if isinstance(self.join, JoinUsers):
            self.project.write_users({user: {"plan": "abc"[user % 3], "score": user / 2} for user in range(USERS - 1)})
        if self.project.recipe.step(JoinAsOf):
            chance = random.Random(self.seed)
            keys = [(number, tick) for number in range(USERS - 1) for tick in chance.sample(TICKS, 5)]
            self.project.write_rates({key: chance.randrange(-4, 20) / 4 for key in keys})

    def deliver(self, day, number):
        self.project.write_day(day, correction(day, self.seed, number))

    def reorder(self, day, files):
        if day in self.project.rows:
            rows = self.project.rows[day]
            self.project.write_day(day, random.Random(files).sample(rows, len(rows)), files)

    def change_user(self, user, number):
        self.project.write_users({user: {"plan": f"plan{number}", "score": float(number)}})

    def change_rates(self, tick, number):
        """Rows of one time come, change or go."""
        self.project.write_rates({(key, tick): key + number / 2 if number else None for key in range(3)})

    def deliver_labels(self, day, number):
        self.project.write_labels(day, number)

    # Runs.

    def run(self, day=None):
        """Run one day, or all."""
        if day and day not in self.project.rows:
            self.deliver(day, 0)
        days = [day] if day else sorted(self.project.rows)
        constants = self.latest.constants if self.versions else self.fit(days)
        results = self.project.run("--partition", day) if day else self.project.run()
        assert [result["partition"] for result in results[: len(days)]] == days

        for place, result in enumerate(results):
            day = result["partition"]
            inputs = self.inputs(day, self.latest.days)
            assert place < len(days) or self.may_be_due(day, inputs), f"{day} was built again for nothing"
            self.last_runs[day] = LastRun(inputs, result["status"] == "blocked")
            assert result["status"] in self.outcomes(day, inputs, constants), result
            self.waiting.pop(day, None)
            records = self.reference.records(inputs, constants)
            if result["status"] == "published":
                self.commit(result["version"], self.latest.days | {day: inputs}, constants)
            elif result["status"] == "unchanged":
                published = self.latest.days[day]
                assert self.reference.records(published, constants) == records, "a change was not published"
                assert published.is_open == inputs.is_open, "a window did not close"
                trails = self.reference.trails
                assert trails(published, constants) == trails(inputs, constants), "later days would see the old data"
            elif {finding["check"] for finding in errors(result)} == {"retired"}:
                self.waiting[day] = (inputs, self.latest.number)
        self.check_up_to_date()

    def may_be_due(self, day, inputs):
        """Whether it looks back on anything else than its published build did, or than the run that was blocked."""
        last = self.last_runs.get(day)
        builds = [self.latest.days.get(day), last.inputs if last and last.is_blocked else None]
        return any((build.past, build.rates) != (inputs.past, inputs.rates) for build in builds if build)

    def check_up_to_date(self):
        """After any run, each day holds what the days before it now give, unless it was blocked with just that past."""
        constants = self.latest.constants
        for day, published in self.latest.days.items():
            now = self.inputs(day, self.latest.days)
            last = self.last_runs.get(day)
            builds = [published, last.inputs] if last and last.is_blocked else [published]
            renewed = [replace(build, past=now.past, rates=now.rates) for build in builds]
            before = [self.reference.records(build, constants) for build in builds]
            after = [self.reference.records(build, constants) for build in renewed]
            assert any(map(operator.eq, before, after)), f"{day} is out of date"

    def rerun(self):
        """Run all days twice. The second time must make no version."""
        self.run()
        number = self.latest.number
        self.run()
        assert self.latest.number == number, "a rerun made a version"

    def rebuild(self, option):
        """`--rebuild` or `--refit`. With so few days, both fit on all that are published."""
        if not self.versions:
            return
        days = self.in_turn(self.latest.days)
        constants = self.reference.fit(list(days.values()))
        outcomes = [self.outcomes(day, inputs, constants) for day, inputs in days.items()]
        has_passed = self.project.rebuild(option)
        for day in days:
            self.waiting.pop(day, None)

        number = self.project.open().version
        if not has_passed:
            assert BLOCKS in outcomes or EITHER in outcomes, "a rebuild was blocked for no reason"
            assert number == self.latest.number, "a blocked rebuild made a version"
            return
        assert BLOCKS not in outcomes, "a rebuild should have been blocked"
        if number > self.latest.number:
            self.commit(number, days, constants)
            return
        for day, inputs in days.items():
            published = self.reference.records(self.latest.days[day], self.latest.constants)
            assert self.reference.records(inputs, constants) == published, "a rebuild was not published"

    def fit(self, days):
        """The constants of a first run, which leaves out the days that the gate blocks as empty."""
        constants = self.reference.fit(list(self.in_turn(days).values()))
        passed = self.in_turn(days, passes=lambda inputs: self.reference.records(inputs, constants))
        return self.reference.fit(list(passed.values()))

    def in_turn(self, days, passes=lambda inputs: True):
        """The inputs of these days, if each is built after those before it."""
        built = {}
        for day in sorted(days):
            if passes(inputs := self.inputs(day, built)):
                built[day] = inputs
        return built

    def inputs(self, day, published):
        """What a build of that day is made from, beside the published days."""
        inputs = self.project.inputs(day)
        if self.project.recipe.looks_back:
            inputs = replace(inputs, past=tuple(published[other] for other in sorted(published) if other < day))
        if isinstance(self.join, JoinUsers) and self.join.changes == "keep":
            return self.with_kept_users(day, inputs)
        return inputs

    def with_kept_users(self, day, inputs):
        """Each user has the values of the day's last published build, if that had the user."""
        holders = [version for version in self.versions if day in version.days]
        if not holders:
            return inputs
        published = holders[-1].days[day]
        place = self.project.recipe.steps.index(self.join)
        joined = {record["user"] for record in self.reference.records_before(place, published, holders[-1].constants)}
        kept = {user: values for user, values in published.side.items() if user in joined}
        return replace(inputs, side=inputs.side | kept)

    def outcomes(self, day, inputs, constants):
        records = self.reference.records(inputs, constants)
        if not records:
            return BLOCKS
        if any(same_records(inputs, retired) for retired in self.retired[day]):
            return BLOCKS
        if isinstance(self.join, JoinUsers) and self.join.changes is None and day in self.latest.days:
            as_published = self.with_kept_users(day, inputs)
            if self.reference.records(as_published, constants) != records:
                return BLOCKS
            if as_published != inputs:  # Only in values that are not published.
                return EITHER
        removed = [*self.retired[day], *self.undone[day]]
        comes_out_as_retired = any(self.reference.records(old, constants) == records for old in removed)
        if comes_out_as_retired or day in self.partly_undone:
            return EITHER
        return PASSES

    # What people decide.

    def accept(self):
        """Accept each build that was blocked as retired. One that later versions have overtaken may be refused."""
        for day, (inputs, blocked_under) in self.waiting.items():
            code, printed = self.project.command("accept", "--partition", day, "--reason", "It is right.")
            if code != 0:
                assert code in (2, 3)
                assert blocked_under < self.latest.number
                assert self.project.open().version == self.latest.number
            elif printed[0]["status"] == "published":
                self.commit(printed[0]["version"], self.latest.days | {day: inputs}, self.latest.constants)
                self.reinstate(day, inputs, is_accepted=True)
        self.waiting.clear()

    def drop(self, day):
        days = dict(self.latest.days)
        if day not in days or len(days) == 1:
            return
        code, printed = self.project.command("drop", "--partition", day)
        assert code == 0
        self.retired[day].append(days.pop(day))
        self.commit(printed[0]["version"], days, self.latest.constants)

    def rollback(self, steps):
        if len(self.versions) < 2:
            return
        target = self.versions[max(len(self.versions) - 1 - steps, 0)]
        code, printed = self.project.command("rollback", "--to", target.number)
        assert code == 0
        if printed[0]["version"] == self.latest.number:
            assert target.days == self.latest.days
            return
        undone = [version for version in self.versions if version.number > target.number]
        for day, inputs in (entry for version in undone for entry in version.days.items()):
            restored = target.days.get(day)
            if restored is None or not same_records(restored, inputs):
                self.retired[day].append(inputs)
            elif restored != inputs and restored == replace(inputs, past=restored.past):
                self.undone[day].append(inputs)
            elif restored is not inputs:
                self.partly_undone.add(day)
        for day, inputs in target.days.items():
            self.reinstate(day, inputs)
        self.commit(printed[0]["version"], target.days, target.constants)

    def reinstate(self, day, inputs, is_accepted=False):
        """Those records may be published again. Another build of them may still be retired."""
        builds = [retired for retired in self.retired[day] if same_records(retired, inputs)]
        if any(build is not inputs for build in builds) and not is_accepted:
            self.partly_undone.add(day)
        self.retired[day] = [retired for retired in self.retired[day] if retired not in builds]

    def gc(self, keep):
        if not self.versions:
            return
        code, _ = self.project.command("gc", "--keep", keep, "--grace-hours", 0, "--delete")
        assert code == 0
        self.versions = self.versions[-keep:]
        code, _ = self.project.command("verify")
        assert code == 0


def errors(result):
    return [finding for finding in result["findings"] if finding["severity"] == "error"]
