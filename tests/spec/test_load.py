"""Reading a spec, and what is said of a wrong one."""

import pytest

from tfr_ops.errors import UsageError
from tfr_ops.spec import load_spec

CLEAN = """\
name: flights
source:
  uri: raw/
  format: csv
destination: s3://datasets
features:
  carrier: string
  delay: {type: float32, optional: true}
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "spec.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_spec(tmp_path / "spec.yaml")

    return load


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("features:", "feature:", 'line 6: unknown key "feature". Did you mean "features"?'),
        ("optional", "optinal", 'line 8, features.delay: unknown key "optinal". Did you mean "optional"?'),
        (": string", ": str", 'line 7, features.carrier.type: unknown type "str". Did you mean "string"?'),
        ("  uri: raw/\n", "", 'line 2, source: the key "uri" is required.'),
        ("  delay", "  carrier", "line 8, features.carrier: this key is given twice."),
        ("  format", "\tformat", "line 4: not valid YAML"),
        ("name: ", "name:\N{NO-BREAK SPACE}", "Line 1 has a no-break space"),
        (CLEAN, f"```yaml\n{CLEAN}```", "Delete the ``` lines"),
        ("s3://datasets", "ftp://datasets", "line 5, destination: ftp:// is not supported."),
        ("s3://datasets", "${NO_SUCH_BUCKET}", "line 5, destination: the environment has no NO_SUCH_BUCKET."),
        ("raw/", "raw/{partition:yyyy-MM-dd}/", 'line 3, source.uri: "yyyy-MM-dd" is no date pattern'),
        ("raw/", "raw/{partition:%Y%m%d-%H%M}/", "write * for minutes"),
        ("name: flights", "name: my flights", "line 1, name: may have letters, digits"),
        ("format: csv", "encoding: klingon", 'line 4, source.encoding: unknown encoding "klingon".'),
        ("format: csv", "delimiter: '::'", "line 4, source.delimiter: must be one ASCII character"),
        ("format: csv", "header: false", "line 4, source.header: must be the header's line"),
        ("optional: true", "default: 0", "it needs `optional: true`"),
        ("optional: true", "optional: true, default: x", "the default 'x' is not a value of type float32"),
        ("optional: true", "optional: true, default: 1e39", "is not a value of type float32"),
        ("float32", "bool, default: 5", "the default 5 is not a value of type bool"),
        ("float32", "tensor, dtype: uint8, shape: [2], default: 300", "the default 300 is not a value of type uint8"),
        ("optional: true", "shape: [100000, 100000]", "more than an Example can hold"),
        ("optional: true", "<<: [number]", "it takes mappings"),
        ("optional: true", "shape: [2, null]", "only the first dimension"),
        ("float32", "tensor", "a tensor needs `dtype` and `shape`"),
        ("float32", "timestamp, format: DD/MM/YYYY", 'such as "%d/%m/%Y %H:%M"'),
        ("float32", "timestamp, format: '%Y %Q'", "the format has %Q"),
        ("carrier", "__id", "cannot name a feature"),
        (CLEAN, "", "a spec is a YAML mapping"),
        (CLEAN, "a: &a [*a]", "refers to itself"),
    ],
)
def test_a_mistake_is_named_with_its_line_and_its_fix(load, old, new, said):
    with pytest.raises(UsageError) as error:
        load(CLEAN.replace(old, new))
    assert said in str(error.value)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("\n", "  \r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.encode("utf-8-sig"),
        "---\n" + CLEAN + "transforms:\n",
        CLEAN.replace("csv", "TSV").replace("string", "String").replace("true", "yes"),
    ],
)
def test_a_respelling_gives_the_same_spec(load, text):
    assert load(text).settings() == load(CLEAN).settings()


def test_relative_paths_start_at_the_specs_folder(load, tmp_path, monkeypatch):
    monkeypatch.chdir("/")
    spec = load(CLEAN.replace("s3://datasets", "../out"))
    assert (spec.source.uri, spec.dataset) == (f"{tmp_path}/raw/", f"{tmp_path}/../out/flights")


def test_variables_read_the_environment_and_stay_out_of_what_a_version_records(load, monkeypatch):
    monkeypatch.setenv("BUCKET", "secret")
    monkeypatch.delenv("SEED", raising=False)
    spec = load(CLEAN.replace("datasets", "${BUCKET}/$${x}") + "shards:\n  seed: ${SEED:-7}\n")

    assert (spec.destination, spec.shards.seed) == ("s3://secret/${x}", 7)
    assert "secret" not in str(spec.provenance())


def test_class_names_are_kept_as_they_were_typed(load):
    spec = load(CLEAN + "  label: {type: class_label, names: [no, 007, 12:30, 1.10, 2, True, None, null, 1e3]}\n")
    assert spec.features["label"].names == ("no", "007", "12:30", "1.10", "2", "True", "None", "null", "1e3")


def test_anchors_share_settings(load):
    spec = load(CLEAN + "  a: &number {type: float32, optional: true}\n  b: {<<: *number, default: 1}\n")
    assert spec.features["b"].settings() == {"type": "float32", "optional": True, "default": 1}


def test_a_table_without_features_points_to_init(project):
    project.put("a.csv", "id\n1\n")
    result = project.cli("run", project.spec())
    assert (result.exit_code, "tfr-ops init" in result.stderr) == (2, True)


def test_a_default_that_is_the_name_of_a_class_is_not_taken_for_its_place(load):
    spec = load(CLEAN + "  stars: {type: class_label, names: [1, 2, 3], optional: true, default: 1}\n")
    assert spec.features["stars"].fill_value() == 0


def test_a_path_may_start_with_a_tilde_that_names_no_user(load, tmp_path):
    assert load(CLEAN.replace("raw/", "~no-such-user.csv")).source.uri == f"{tmp_path}/~no-such-user.csv"


def test_a_message_writes_a_shape_as_a_spec_does(load):
    with pytest.raises(UsageError, match=r"does not fit the shape \[null, 2\]"):
        load(CLEAN + "  pairs: {type: int64, shape: [null, 2], optional: true, default: [1]}\n")


def test_an_expression_that_a_comma_cuts_is_named(load):
    with pytest.raises(
        UsageError, match=r'line 10, transforms.0..derive.a: .* then "greatest.delay". Put it in quotes'
    ):
        load(CLEAN + "transforms:\n  - derive: {a: greatest(delay, 0)}\n")
