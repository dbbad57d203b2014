"""Draws a scenario: a spec, the first data, and what happens next."""

from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from itertools import combinations, product

from hypothesis import assume
from hypothesis import strategies as st

from tests.together import adding, choosing, looking_back, replacing, steps, texts
from tests.together.history import TICKS
from tests.together.project import DAYS, LABEL_DAYS, USERS
from tests.together.reference import Recipe

HAS_TOKENIZERS = find_spec("tokenizers") is not None
MAX_STEPS = 6
MAX_EPISODES = 4
FIXED = ("id", "user", "stops")
NUMBERS = ("int64", "float32")
LISTS = ("list", "sequence")
NO_KEYS = ("float32", "timestamp", *LISTS)
FRACTIONS = {"train": 0.7, "eval": 0.3}
SPLITS = (
    None,
    {"fractions": FRACTIONS},
    {"fractions": FRACTIONS, "by": ["user"]},
    {"where": {"test": "user = 0"}},
    {"where": {"test": "user = 0"}, "fractions": FRACTIONS},
    {"newest": {"eval": 1}},
    {"newest": {"eval": 1, "test": 1}, "fractions": FRACTIONS},
    {"newest": {"eval": 2}, "where": {"test": "user = 0"}},
)
LOOKING_BACK = ("history", "as-of join", "deduplicate across")
SEQUENCES = {"record": "sequence_example", "feature_lists": ["stops"]}
SHARDS = ({}, SEQUENCES, {"shuffle": False}, {"compression": "gzip"}, SEQUENCES | {"compression": "gzip"})


@dataclass(frozen=True)
class Scenario:
    recipe: Recipe
    seed: int
    """It decides the values of the rows."""
    events: tuple
    """Each is the name of a method of `History`, and its arguments."""


def possible_steps(recipe):
    """By kind, every step that may follow those of the recipe."""
    # A request's weight is that of train, so the reference would have to make all that follows from it twice.
    columns = steps.without(recipe.columns(), "weight")
    output = f"f{len(recipe.steps)}"
    # The reference does not know a growing id, so it cannot compute with one.
    readable = {name: column for name, column in columns.items() if name != "id" and not column.grown_by}
    movable = [name for name in columns if name not in FIXED]
    keys = [name for name, column in columns.items() if name != "id" and column.type not in NO_KEYS]

    def to_read(*types):
        return [name for name, column in readable.items() if column.type in types]

    def to_change(*types):
        return [name for name in to_read(*types) if name not in FIXED]

    def to_hide(names):
        """`changes: keep` has only a hash of a joined value that is dropped or replaced, and blocks if it changes."""
        return [name for name in names if not (keeps_joined_values(recipe) and columns[name].is_joined)]

    def exact(names):
        """Rounding would decide whether a scaled value is whole, or on which side of a boundary it lies."""
        return [name for name in names if columns[name].type == "int64" or not columns[name].constants]

    def operation(name, kind):
        earlier = [key for step in recipe.steps if isinstance(step, replacing.FITTED) for key in step.keys]
        count = sum(feature == name and operation.startswith(kind) for feature, operation in earlier)
        return f"{kind}_{count + 1}" if count else kind

    def shared(names, kind, *options):
        kinds = [replacing.ListVocabulary if columns[name].type in LISTS else kind for name in names]
        parts = (kind(name, operation(name, "vocabulary"), *options) for name, kind in zip(names, kinds, strict=True))
        return replacing.SharedVocabulary(tuple(parts))

    expressions = [
        (name, expression) for expression, (type_, *_) in adding.Derive.EXPRESSIONS.items() for name in to_read(type_)
    ]
    conditions = [
        *((name, condition) for name in to_read(*NUMBERS) for condition in ("{} > -0.6137", "{} < 5.137")),
        *((name, "{} <> 'b'") for name in to_read("string", "class_label")),
        *((name, "{} IS NOT NULL") for name, column in columns.items() if column.optional),
    ]
    pairs = [pair for type_ in ("string", "int64") for pair in combinations(to_change(type_), 2)]
    splits = recipe.splits or {}
    split_names = dict.fromkeys(["train", *splits.get("fractions", ()), *splits.get("where", ()), None])
    if newest := splits.get("newest"):  # A partition moves between these, so none can be thinned alone.
        split_names = [split for split in split_names if split not in ("train", *newest)]
    thinnings = [
        choosing.Thin(None, name, condition, split, has_weight)
        for name, condition in conditions
        for split in split_names
        for has_weight in (True, False)
    ]
    lists = ["stops", *to_change("sequence")]
    fillers = {"int64": 4, "float32": 1.5, "string": "b", "bool": True}
    # `history(at=)` tells histories apart by the names of their keys, so such a name has to keep its meaning.
    taken = {name for step in recipe.steps if isinstance(step, looking_back.KeyHistory) for name in step.by} - {"user"}
    history_keys = [name for name in keys if name in readable and name not in taken]
    times = to_read("timestamp")
    side_columns = {"int64": "number", "string": "word"}
    as_of_joins = [
        looking_back.JoinAsOf(name, side_columns[columns[name].type], time, max_age, optional)
        for name in to_read(*side_columns)
        for time in times
        for max_age in (None, "6h", "1d")
        for optional in (True, False)
    ]
    return {
        "history": [
            looking_back.KeyHistory(by, time, (), output)
            for name in history_keys
            for by in [(name,), ("user",), tuple(sorted({"user", name}))]
            for time in times
        ],
        "as-of join": [] if recipe.step(looking_back.JoinAsOf) else as_of_joins,
        "deduplicate across": [
            looking_back.DeduplicateAcross(by, "first")
            for name in [*keys, *times]
            for by in [(name,), tuple(dict.fromkeys(["user", name]))]
        ],
        "tokenize": [
            texts.Tokenize(name, output, max_length)
            for name in to_read("string")
            if HAS_TOKENIZERS and not columns[name].optional
            for max_length in (None, 2)
        ],
        "blank": [adding.Blank(name) for name in times],
        "standardize": [replacing.Standardize(name, operation(name, "standardize")) for name in to_change(*NUMBERS)],
        "growing vocabulary": [
            replacing.GrowingVocabulary(name, operation(name, "vocabulary")) for name in to_change("string", "int64")
        ],
        "vocabulary": [
            replacing.Vocabulary(name, operation(name, "vocabulary"), size, oov_id)
            for name in to_change("string", "int64")
            for size, oov_id in [(100, 0), (2, 0), (100, -1), (3, 1)]
        ],
        "min_max": [replacing.MinMax(name, operation(name, "min_max")) for name in to_change(*NUMBERS)],
        "shared vocabulary": [
            *(shared(pair, replacing.GrowingVocabulary) for pair in pairs),
            *(
                shared(pair, replacing.Vocabulary, size, oov_id)
                for pair in pairs
                for size, oov_id in [(100, 0), (3, 1)]
            ),
            *(shared(pair, replacing.Vocabulary, 100, 0) for pair in product(to_change("int64"), lists)),
        ],
        "filter": [choosing.Filter(name, condition) for name, condition in conditions],
        "derive": [adding.Derive(name, expression, output) for name, expression in expressions],
        "derive in place": [
            adding.Derive(name, expression, name) for name, expression in expressions if name in to_hide(movable)
        ],
        "copy": [adding.Copy(name, output) for name in movable],
        "rename": [adding.Rename(name, output) for name in movable],
        "drop": [adding.Drop(name) for name in to_hide(movable)],
        "cast": [
            *(replacing.Cast(name, "float32") for name in to_change("int64")),
            *(replacing.Cast(name, "string") for name in to_change("int64")),
            *(replacing.Cast(name, "int64") for name in exact(to_change("float32"))),
            *(replacing.Cast(name, "class_label") for name in to_change("string")),
        ],
        "fill_missing": [
            adding.FillMissing(name, fillers[columns[name].type])
            for name in to_change(*fillers)
            if columns[name].optional
        ],
        "deduplicate": [
            choosing.Deduplicate(by, keep)
            for name in keys
            for by in [(name,), tuple(dict.fromkeys(["user", name]))]
            for keep in ("first", "last")
        ],
        "sample": [] if recipe.step(choosing.Sample) else [choosing.Sample(None), choosing.Sample(5)],
        "thinning": [] if recipe.step(choosing.Sample) else thinnings,
        "bucketize": [replacing.Bucketize(name) for name in exact(to_change(*NUMBERS))],
        "hash": [replacing.Hash(name) for name in to_hide(to_change("string", "int64"))],
        "python": [adding.Python(name, output, named) for name in to_read(*NUMBERS) for named in (False, True)],
        "python by group": [adding.PythonByGroup(name, output) for name in keys],
    }


def history_parts(recipe, without):
    columns = steps.without(steps.without(recipe.columns(), "weight"), "id")
    types = {name: column.type for name, column in columns.items() if not column.grown_by}
    aggregates = [
        partial(looking_back.Aggregate, name, expression)
        for expression, (accepted, *_) in looking_back.Aggregate.EXPRESSIONS.items()
        for name in types
        if types[name] in accepted
    ]
    lists = [
        partial(looking_back.LastValues, name, last) for name in types if types[name] == "int64" for last in (1, 3)
    ]
    kinds = st.sampled_from(aggregates)
    if "last values" not in without:
        kinds |= st.sampled_from(lists)
    return st.builds(lambda make, over: make(over), kinds, st.sampled_from(list(looking_back.SPANS)))


JOINS = (
    st.none()
    | st.just(adding.JoinLabels())
    | st.builds(adding.JoinUsers, st.sampled_from([None, "keep", "apply"]), st.booleans())
)


def feature_of(step):
    return getattr(step, "output", None) or getattr(step, "feature", None)


@st.composite
def recipes(draw, without=()):
    recipe = Recipe(
        format=draw(st.sampled_from(["csv", "jsonl", "parquet"])),
        classes=draw(st.sampled_from(["named", "fitted", "grown"])),
        price_default=draw(st.sampled_from([None, 2.0])),
        steps=(),
        splits=draw(st.sampled_from(SPLITS)),
        shards=draw(st.sampled_from(SHARDS)),
    )
    length = draw(st.integers(1, MAX_STEPS))
    join = draw(JOINS)
    place_of_join = draw(st.integers(0, length - 1))
    place_of_look_back = draw(st.none() | st.integers(0, length - 1))
    for place in range(length):
        if join and place == place_of_join:
            recipe = replace(recipe, steps=(*recipe.steps, join))
        options = {kind: found for kind, found in possible_steps(recipe).items() if found and kind not in without}
        kinds = [kind for kind in LOOKING_BACK if kind in options and place == place_of_look_back]
        candidates = options[draw(st.sampled_from(kinds or list(options)))]
        if draw(st.booleans()):  # Faults lie where steps meet, so often take what an earlier step has made.
            candidates = [step for step in candidates if reads_a_result(step, recipe)] or candidates
        step = draw(st.sampled_from(candidates))
        if isinstance(step, looking_back.KeyHistory):
            step = replace(step, parts=tuple(draw(st.lists(history_parts(recipe, without), min_size=1, max_size=3))))
        recipe = replace(recipe, steps=(*recipe.steps, step))
    return recipe


@st.composite
def packing(draw, recipe):
    """The recipe with one of its lists packed, and nothing else left."""
    name = draw(st.sampled_from([name for name, column in recipe.columns().items() if column.type in LISTS][::-1]))
    last_steps = texts.Select(name), texts.Pack(name, draw(st.sampled_from([5, 2])))
    return replace(recipe, steps=(*recipe.steps, *last_steps), shards={})


def keeps_joined_values(recipe):
    return isinstance(recipe.join, adding.JoinUsers) and recipe.join.changes == "keep"


def reads_a_result(step, recipe):
    results = {feature_of(earlier) for earlier in recipe.steps} - {None}
    results |= {name for name, column in recipe.columns().items() if column.is_joined}
    return not results.isdisjoint([getattr(step, "feature", None), *getattr(step, "by", ())])


@st.composite
def episodes(draw, recipe):
    """A few events that tend to come together. Drawn one by one, most would find nothing to act on."""
    day = draw(st.sampled_from(DAYS))
    number = draw(st.integers(0, 3))
    changes = [("deliver", day, number), ("reorder", day, number % 2 + 1)]
    if isinstance(recipe.join, adding.JoinLabels):
        changes += [("deliver_labels", label_day, number) for label_day in LABEL_DAYS[1:]]
    if isinstance(recipe.join, adding.JoinUsers):
        changes += [("change_user", user, number) for user in range(0, USERS - 1, 2)]
    if recipe.step(looking_back.JoinAsOf):
        changes += [("change_rates", tick, number) for tick in TICKS[::4]]
    change = draw(st.sampled_from(changes))
    rebuild = ("rebuild", draw(st.sampled_from(["--refit", "--rebuild"])))
    run = draw(st.sampled_from([("run", day), ("run",), ("rerun",)]))
    undo = draw(st.sampled_from([("rollback", 1), ("rollback", 2), ("rollback", 4), ("drop", day)]))
    gc = ("gc", number + 1)
    other_correction = ("deliver", day, number % 3 + 1)
    choices = [
        [("deliver", day, number), run, ("rollback", 1), other_correction, run],
        [change, run],
        [("deliver", day, number), ("run", day)],
        [change, rebuild],
        [change, run, undo],
        [change, rebuild, undo, run],
        [undo, run, ("accept",)],
        [undo, change, run],
        [undo, gc, change, run],
        [undo, run, rebuild, ("accept",)],
        *([event] for event in (change, run, rebuild, undo, gc, ("accept",))),
    ]
    return draw(st.sampled_from(choices))


@st.composite
def scenarios(draw, without=(), max_episodes=MAX_EPISODES, packs=False):
    """`without` names kinds of step to leave out."""
    recipe = draw(recipes(without))
    if packs:
        assume(not keeps_joined_values(recipe))
        recipe = draw(packing(recipe))
    events = [
        ("begin", draw(st.sampled_from([2, 3, 1])), draw(st.sampled_from([3, 2, 4, 1]))),
    ]
    in_any_order = st.permutations([("run", day) for day in DAYS])
    events += draw(st.sampled_from([[("run",)], [("run", DAYS[0])]]) | in_any_order)
    for episode in draw(st.lists(episodes(recipe), min_size=1, max_size=max_episodes)):
        events += episode
    return Scenario(recipe, draw(st.integers(0, 999)), tuple(events))
