"""What the hashes of `splits` and `sample` decide.

The manual names no hash. It promises that a record's fate depends on its own values alone, whatever its place, its
partition, the other records and the transforms. So every row that a history will deliver is run once, in one file,
among many others and with no other transform. Each later build has to agree with that run.
"""

import math
import random
from dataclasses import replace

from tests.together.choosing import Sample
from tests.together.project import DAYS, WORDS, Project, make_row
from tests.together.reference import Row
from tests.together.steps import without

OTHER_ROWS = 400
MAX_DEVIATIONS = 5
"""A fair hash misses a share by this many standard deviations once in a million times."""


def learn_draws(folder, recipe, rows):
    """For each row that can be read, its `__split` and whether it is `__sampled`."""
    chance = random.Random(0)
    others = [make_row(1000 + number, chance, WORDS) for number in range(OTHER_ROWS)]
    rows = [row for row in dict.fromkeys([*rows, *others]) if recipe.can_read(row)]

    recipe = replace(recipe, splits=without(recipe.splits or {}, "newest"))
    splits = dict.fromkeys(rows, "train")
    if recipe.splits:
        splits = published_splits(folder / "splits", replace(recipe, steps=()), rows)
        assert set(splits) == set(rows)
        check_splits(recipe.splits, splits)

    sampled = rows
    if sample := recipe.step(Sample):
        sampled = published_splits(folder / "sample", replace(recipe, steps=(Sample(sample.seed),)), rows)
        check_share(len(sampled), len(rows), Sample.FRACTION)
        check_splits(recipe.splits, sampled)
    return {row: {"__split": splits[row], "__sampled": row in sampled} for row in rows}


def published_splits(folder, recipe, rows):
    project = Project(folder, recipe)
    project.write_day(DAYS[0], rows)
    project.run()
    dataset = project.open()
    return {
        Row(**record | {"stops": tuple(record["stops"])}): split
        for split in dataset.splits
        for record in dataset.to_arrow(split).read_all().to_pylist()
    }


def check_splits(rule, splits):
    if "where" in rule:
        assert all((split == "test") == (row.user == 0) for row, split in splits.items())
        splits = {row: split for row, split in splits.items() if split != "test"}
    if "by" in rule:
        users = {row.user for row in splits}
        assert len({(row.user, split) for row, split in splits.items()}) == len(users), "a key is in two splits"
        return
    for name, fraction in rule.get("fractions", {"train": 1}).items():
        check_share(list(splits.values()).count(name), len(splits), fraction)


def check_share(count, total, fraction):
    deviation = math.sqrt(total * fraction * (1 - fraction))
    assert abs(count - total * fraction) <= MAX_DEVIATIONS * deviation
