"""The JSON Schema of a spec, for editors."""

import ast
import inspect
import textwrap
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

from pydantic.json_schema import models_json_schema

from tfr_ops.readers import READERS
from tfr_ops.spec import Section, Spec
from tfr_ops.spec.source import FORMAT_NAMES
from tfr_ops.transforms import TRANSFORMS
from tfr_ops.transforms.options import ShortForm

Schema = dict[str, Any]


def spec_schema() -> Schema:
    options = {name: TRANSFORMS.load(name).Options for name in TRANSFORMS.names()}
    models: list[Any] = [Spec, *options.values()]
    references, schema = models_json_schema([(model, "validation") for model in models])
    definitions = schema["$defs"]
    definitions["Spec"]["properties"]["transforms"]["items"] = {
        "type": "object",
        "properties": {name: references[model, "validation"] for name, model in options.items()},
        "additionalProperties": False,
        "minProperties": 1,
        "maxProperties": 1,
    }
    definitions["Source"]["properties"]["format"]["anyOf"][0]["enum"] = [*READERS.names(), *FORMAT_NAMES]
    for section in _sections(Section):
        _describe_fields(section, definitions.get(section.__name__, {}))
        if "properties" in definitions.get(section.__name__, ()):
            definitions[section.__name__] = _with_short_forms(section, definitions[section.__name__])
    root = definitions.pop("Spec")
    root.pop("description", None)  # The docstring of Spec is about the class, and each key has its own.
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **_lenient(root | {"$defs": definitions})}


def _sections(base: type[Section]) -> Iterator[type[Section]]:
    for section in base.__subclasses__():
        yield section
        yield from _sections(section)


def _describe_fields(section: type[Section], schema: Schema) -> None:
    """Describe each field by its docstring. Pydantic can do that too, but would parse the source on every import."""
    *short_forms, long_form = schema.get("anyOf", [schema])
    properties = long_form.get("properties", {})
    for name, docstring in _field_docstrings(section).items():
        field = section.model_fields.get(name)
        if field and (described := properties.get(field.alias or name)):
            described["description"] = docstring
    if short_forms and issubclass(section, ShortForm):  # The first is its main field alone.
        short_forms[0] |= properties[section.main]


def _field_docstrings(section: type[Section]) -> dict[str, str]:
    """The docstring under each annotated name, in the section and in its bases."""
    docstrings = {}
    for kind in reversed([kind for kind in section.__mro__ if issubclass(kind, Section)]):
        with suppress(OSError, TypeError):  # A plug-in's class may have no source.
            [tree] = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
            for pair in pairwise(ast.iter_child_nodes(tree)):
                match pair:
                    case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        docstrings[name] = inspect.cleandoc(text)
    return docstrings


def _with_short_forms(section: type[Section], schema: Schema) -> Schema:
    """Adds the short forms that the section's `expand` accepts."""
    forms = [{"const": False}] if isinstance(section.expand(False), dict) else []
    if isinstance(expanded := section.expand("text"), dict):
        forms += [
            schema["properties"].get(key, {"type": "string"}) for key, value in expanded.items() if value == "text"
        ]
    return {"anyOf": [*forms, schema]} if forms else schema


def _lenient(schema: Any) -> Any:
    """A list of names may be one name alone, and a name may look like a number."""
    if isinstance(schema, list):
        return [_lenient(inner) for inner in schema]
    if not isinstance(schema, dict):
        return schema
    if schema.get("type") == "array" and schema.get("items") == {"type": "string"}:
        return schema | {"type": ["array", "string"], "items": {"type": ["string", "number"]}}
    if schema.get("format") in ("date-time", "duration"):
        return {key: value for key, value in schema.items() if key != "format"}
    return {key: _lenient(value) for key, value in schema.items()}
