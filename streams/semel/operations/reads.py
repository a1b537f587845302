"""Find out which fields of an event a pipeline and its steps read, without running them."""

from collections.abc import Iterable, Iterator

from semel.core.expressions import Expression
from semel.core.syntax import Node, parse
from semel.pipeline.definitions import held_in
from semel.pipeline.pipeline import Pipeline

#: The names that lead to a field, such as ("order", "id").
Field = tuple[str, ...]


def expressions_of(pipeline: Pipeline) -> Iterator[Expression]:
    """Those that are evaluated for an event, so not `split`. A step declares none, so what it holds is searched."""
    yield from (*pipeline.key, *pipeline.order_by, *pipeline.compare, *filter(None, [pipeline.when]))
    yield from held_in(pipeline.stages, Expression)


def fields_of(expressions: Iterable[Expression]) -> list[Field]:
    """What they read, each with the fields on the way to it. Nothing is known of a Python function."""
    found: list[Field] = []
    for expression in expressions:
        if not expression.is_function:
            _follow(parse(expression.text), (), found)
    return list(dict.fromkeys(found))


def innermost(fields: list[Field]) -> list[Field]:
    """Those that are not just on the way to another."""
    outer = {field[:-1] for field in fields}
    return [field for field in fields if field not in outer]


def _follow(node: Node, at: Field | None, found: list[Field]) -> Field | None:
    """The field that is a node's value, where `@` is the field `at`. None stands for any other value."""
    if at is None:
        return None
    children = node["children"]
    match node["type"]:
        case "field":
            found.append((*at, node["value"]))
            return found[-1]
        case "current" | "identity":
            return at
        case "subexpression" | "index_expression" | "pipe":
            for child in children:
                at = _follow(child, at, found)
            return at
        case "projection" | "filter_projection" | "value_projection":
            children = children[:1]  # the others read its items
        case "slice" | "expref":
            children = []
    for child in children:
        _follow(child, at, found)
    return None
