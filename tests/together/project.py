"""The files that a user would have, and the command that they would run on them."""

import csv
import json
import random
from datetime import datetime, timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import yaml
from click.testing import CliRunner
from hypothesis import note

import tfr_ops
from tests.together.adding import JoinLabels, JoinUsers
from tests.together.looking_back import Rate
from tests.together.reference import Inputs, Row
from tests.together.texts import TOKENIZER
from tfr_ops.cli import main

DAYS = ("2024-02-28", "2024-02-29", "2024-03-01")
LABEL_DAYS = (*DAYS, "2024-03-02")
USERS = 6
"""The last has no row in the table of users."""
HOT_USER = 1
START = datetime(2024, 2, 28)
TICK = timedelta(hours=6)
"""Times are multiples of it, so that many are equal, and many lie just on the edge of a span."""
WORDS = ("a", "b", "c", "Oslo", "são paulo", "007", "x, y", "d", "e", "f")

# The data is made up, so the checks that compare days are off, and so are those with a slow import.
CHECKS = "tensorflow tfdv drift presence skew volume duplicates leakage timestamps domain relations sentinel"
CHECKS_OFF = dict.fromkeys([*CHECKS.split(), "vocabulary", "join"], False)


def make_row(id_, chance, words):
    """Floats are multiples of a quarter, which every format holds exactly. Some rows belong to the day before."""
    return Row(
        id=id_,
        user=HOT_USER if chance.random() < 0.3 else chance.randrange(USERS),
        amount=None if chance.random() < 0.04 else chance.randint(-2, 7),
        price=None if chance.random() < 0.2 else chance.choice([-1.0, 0.0, 0.5, 1.0, 1.25, 2.0, 3.0, 6.0]),
        city=chance.choice(words),
        tag=None if chance.random() < 0.25 else chance.choice(words),
        seen=START + timedelta(days=id_ // 100 - 1) + TICK * chance.randint(-1, 3),
        label=words[-1] if chance.random() < 0.15 else chance.choice("abc"),
        stops=(id_, id_ % 3 - 1),
    )


def first_delivery(day, seed):
    """Each day has some words of its own, so that ids have to grow."""
    chance = random.Random(f"{seed} {day}")
    words = [*WORDS[:2], *chance.sample(WORDS[2:], 3)]
    first_id = 100 * (DAYS.index(day) + 1)
    return tuple(make_row(first_id + place, chance, words) for place in range(chance.randint(8, 14)))


def correction(day, seed, number):
    """The first delivery without its last row, with two rows changed and one added. Number 0 is the first again."""
    rows = list(first_delivery(day, seed))
    if number == 0:
        return tuple(rows)
    chance = random.Random(f"{seed} {day} {number}")
    words = ["a", f"new{number}", chance.choice(WORDS)]
    rows[-1] = make_row(rows[0].id + 50 + number, chance, words)
    for place in chance.sample(range(len(rows) - 1), 2):
        rows[place] = make_row(rows[place].id, chance, words)
    return tuple(rows)


def write_table(folder, format_, records, files=1):
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.iterdir():
        old.unlink()
    for number in range(files):
        part = records[number * len(records) // files : (number + 1) * len(records) // files]
        path = folder / f"part-{number}.{format_}"
        if format_ == "parquet":
            pq.write_table(pa.Table.from_pylist(part, pa.Table.from_pylist(records).schema), path)
            continue
        with path.open("w", encoding="utf-8", newline="") as file:
            if format_ == "csv":
                writer = csv.DictWriter(file, list(part[0]))
                writer.writeheader()
                writer.writerows(part)
            else:
                file.writelines(json.dumps(record, default=datetime.isoformat) + "\n" for record in part)


class Project:
    def __init__(self, folder, recipe):
        self.folder = folder
        self.recipe = recipe
        self.spec = folder / "spec.yaml"
        self.rows = {}
        self.labels = {}
        self.users = {}
        self.rates = {}

        spec = {
            "name": "data",
            "source": "raw/{partition}/",
            "destination": "datasets",
            "features": recipe.features(),
            "transforms": [step.spec() for step in recipe.steps],
            "shards": recipe.shards,
            "bad_records": {"max_fraction": 1},
            "validation": CHECKS_OFF,
        }
        if recipe.splits:
            spec["splits"] = recipe.splits
        folder.mkdir()
        self.spec.write_text(yaml.safe_dump(spec, sort_keys=False))
        (folder / "tokenizer.json").write_text(TOKENIZER)
        functions = [step.code() for step in recipe.steps]
        (folder / "functions.py").write_text("\n".join(["import pyarrow as pa", *functions]))

    def write_day(self, day, rows, files=1):
        self.rows[day] = tuple(rows)
        records = [row._asdict() | {"stops": list(row.stops)} for row in rows]
        write_table(self.folder / "raw" / day, self.recipe.format, records, files)

    def write_labels(self, day, number):
        """Labels for some even ids of that day, and some odd ones of the day before."""
        chance = random.Random(f"{day} {number}")
        first_id = 100 * (LABEL_DAYS.index(day) + 1)
        ids = [*range(first_id, first_id + 14, 2), *range(first_id - 99, first_id - 86, 2)]
        labels = {
            id_: {"clicked": chance.random() < 0.6, "reward": chance.randint(-2, 8) / 2}
            for id_ in chance.sample(ids, 11)
        }
        self.labels[day] = labels
        records = [{"id": id_, **label} for id_, label in labels.items()]
        write_table(self.folder / "labels" / day, self.recipe.format, records)

    def write_users(self, changed):
        self.users = self.users | changed
        records = [{"user": user, **values} for user, values in self.users.items()]
        write_table(self.folder / "users", self.recipe.format, records)

    def write_rates(self, changed):
        """`changed` has rates by a number and a tick. None removes the row."""
        self.rates = {key: rate for key, rate in (self.rates | changed).items() if rate is not None}
        write_table(self.folder / "rates", self.recipe.format, [row._asdict() for row in self.rate_rows()])

    def rate_rows(self):
        return tuple(
            Rate(number, WORDS[number], START + TICK * tick, rate) for (number, tick), rate in self.rates.items()
        )

    def inputs(self, day):
        """What a run of that day would read now, apart from the days before it."""
        if isinstance(self.recipe.join, JoinLabels):
            next_day = LABEL_DAYS[LABEL_DAYS.index(day) + 1]
            side = self.labels.get(day, {}) | self.labels.get(next_day, {})
            return Inputs(self.rows[day], side, max(self.labels) < next_day, self.rate_rows())
        side = self.users if isinstance(self.recipe.join, JoinUsers) else {}
        return Inputs(self.rows[day], side, False, self.rate_rows())

    def command(self, name, *options):
        """The exit code of `tfr-ops NAME SPEC OPTIONS --json`, and the objects that it prints."""
        arguments = [name, str(self.spec), *map(str, options), "--json"]
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        note(f"tfr-ops {name} {' '.join(arguments[2:-1])}: exit {result.exit_code} {result.stderr}")
        printed = []
        text = result.stdout.strip()
        while text:
            value, end = json.JSONDecoder().raw_decode(text)
            printed.append(value)
            text = text[end:].lstrip()
        return result.exit_code, printed

    def run(self, *options):
        """The result of each day that `tfr-ops run` ran."""
        code, results = self.command("run", "--workers", 1, *options)
        for result in results:
            errors = [finding["message"] for finding in result.get("findings", []) if finding["severity"] == "error"]
            note(f"    {result.get('partition')}: {result['status']}, version {result.get('version')} {errors or ''}")
        is_blocked = any(result["status"] == "blocked" for result in results)
        assert code == (3 if is_blocked else 0), results
        return results

    def rebuild(self, option):
        """Whether `--rebuild` or `--refit` got past the gate."""
        code, _ = self.command("run", "--workers", 1, option)
        assert code in (0, 3)
        return code == 0

    def open(self, version=None, **options):
        return tfr_ops.open_dataset(str(self.folder / "datasets/data"), version=version, **options)
