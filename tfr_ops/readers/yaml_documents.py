"""Parses the YAML in which a source describes itself."""

from typing import Any

import yaml

from tfr_ops.limits import MAX_DEPTH, check_depth, check_size

_NODE_SIZE = 512  # About what a parsed value takes in memory.


class _TextLoader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """All values are text, so that a class may be called no or 007. Tags are ignored, and `<<` merges."""

    yaml_implicit_resolvers = {"<": yaml.SafeLoader.yaml_implicit_resolvers["<"]}
    yaml_constructors: dict[str, Any] = {}


def parse_yaml(text: str) -> Any:
    """Raises yaml.YAMLError or PastLimit."""
    try:
        _check_bounds(text)
    except yaml.YAMLError as error:
        if "nesting depth" in str(error):  # libyaml looks ahead, and so may reach a limit of its own first.
            check_depth(MAX_DEPTH + 1)
        raise
    return yaml.load(text, _TextLoader)


def _check_bounds(text: str) -> None:
    """An alias counts as all the values that it stands for."""
    nodes = 0
    nodes_by_anchor: dict[str | None, int] = {}
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _TextLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, nodes))
            check_depth(len(open_collections))
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, nodes_before = open_collections.pop()
            nodes_by_anchor[anchor] = nodes - nodes_before
        elif isinstance(event, yaml.AliasEvent):
            if any(anchor == event.anchor for anchor, _ in open_collections):  # It holds itself.
                check_depth(MAX_DEPTH + 1)
            nodes += nodes_by_anchor.get(event.anchor, 0)
        nodes += 1
        check_size(nodes * _NODE_SIZE)
