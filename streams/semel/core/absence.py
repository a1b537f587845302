"""Tell a field that an event leaves out from one that is null."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from semel.core.event import Event, parsed
from semel.core.functions import FUNCTIONS
from semel.core.syntax import Node, walk
from semel.core.values import attribute_name

Path = tuple[str, ...]

_CHAINS = ("subexpression", "index_expression", "pipe")
_FROM_THE_FIRST = ("projection", "filter_projection", "value_projection", "flatten")
_READ_THE_EVENT = {name for name, function in FUNCTIONS.items() if function.reads_event}


def paths_read(tree: Node) -> list[Path]:
    """The fields that an expression starts from. The empty path, which no event lacks, stands for all else."""
    if any(node["type"] == "function_expression" and node["value"] in _READ_THE_EVENT for node in walk(tree)):
        return [()]
    return list(dict.fromkeys(_paths(tree, ()))) or [()]


def lacks(event: Event, path: Path) -> bool:
    """A null on the way is no lack: it clears all that is below it."""
    value = parsed(event)
    for depth, name in enumerate(path, 1):
        if type(value) is dict or isinstance(value, Mapping):
            if name not in value:
                return True
            if (value := value[name]) is None:
                return _is_unset(event, path[:depth])
        elif attribute := attribute_name(value, name):
            given = getattr(value, "model_fields_set", (attribute,))
            if attribute not in given or (value := getattr(value, attribute, None)) is msgspec.UNSET:
                return True
        else:
            extras = getattr(value, "__pydantic_extra__", None)
            return extras is not None and name not in extras and not hasattr(value, name)
    return False


def _is_unset(event: Any, path: Path) -> bool:
    """Only the format knows whether its None is a null."""
    if (origin := getattr(event, "origin", None)) is None:
        return False
    pipeline = origin.pipeline
    return bool(pipeline.source_format.is_unset(event.record, path, is_item=pipeline.split is not None))


def _paths(node: Node, base: Path) -> Iterator[Path]:
    kind, children = node["type"], node["children"]
    if (path := _plain(node)) is not None:
        yield base + path
    elif kind in _CHAINS:
        for child in children:
            if (path := _plain(child)) is None:
                yield from _paths(child, base)
                return
            base += path
    elif kind in ("index", "slice"):
        yield base
    elif kind != "expref":
        for child in children[:1] if kind in _FROM_THE_FIRST else children:
            yield from _paths(child, base)


def _plain(node: Node) -> Path | None:
    if node["type"] == "field":
        return (node["value"],)
    if node["type"] in ("current", "identity"):
        return ()
    path: Path = ()
    if node["type"] not in _CHAINS:
        return None
    for child in node["children"]:
        if (part := _plain(child)) is None:
            return None
        path += part
    return path
