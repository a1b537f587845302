"""The schema language `json_schema`. A value is its JSON, and the schema only says whether it is taken."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import cached_property
from typing import Any, Self
from urllib.parse import unquote

import jsonschema_rs
from jsonschema_rs import ValidationError
from jsonschema_rs import ValidationErrorKind as Kind

from semel.core.audit import printable
from semel.core.errors import ConfigError, Invalid, within
from semel.core.json import dumps, loads
from semel.core.numbers import ExactFloat, from_decimal
from semel.formats.codec import Codec, Kinds, Reference
from semel.formats.inputs import opened
from semel.formats.schema_files import parsed, schema_text

_DRAFT = "http://json-schema.org/draft-07/schema#"  # what Confluent's serializers assume
_BASE = "semel:///"
_CHOICES = ("anyOf", "oneOf")
#: Past so many bytes no choice is explained: the library would take kilobytes for each fault in each branch.
_MOST_EXPLAINED = 32 << 10


class JsonSchema(Codec):
    language = "json_schema"

    def __init__(self, text: str, references: Sequence[Reference] = ()) -> None:
        self.text = text
        self._root = _document(text)
        self._references = {each.name: _document(each.text) for each in references}
        self._is_valid = self._compiled(lambda document: document).is_valid

    @classmethod
    def from_registry(cls, text: str, references: Sequence[Reference]) -> Self:
        return cls(text, references)

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        text = schema_text(**options)
        with within("schema"):
            return cls(text)

    def read(self, data: bytes) -> Any:
        value = loads(data)
        if not self._fits(value):
            raise Invalid(self._misfit(_exact(value), brief=len(data) > _MOST_EXPLAINED))
        return value

    def write(self, value: Any) -> bytes:
        """Decimals are text, as in all of semel's JSON, unless the schema takes the value only with numbers."""
        data = dumps(value)
        if not self._fits(loads(data)):
            self.read(data := dumps(_replaced(value, Decimal, from_decimal)))
        return data

    def kinds(self) -> Kinds:
        kinds: dict[str, set[str]] = {}
        for holder in self._parts(self._root):
            for name, field in holder.get("properties", {}).items():
                types = (part.get("type", []) for part in self._parts(field))
                kinds.setdefault(name, set()).update(*([each] if isinstance(each, str) else each for each in types))
        return kinds

    def _parts(self, schema: Any, depth: int = 8) -> list[dict[str, Any]]:
        """A schema, and those that it stands for."""
        if not (isinstance(schema, dict) and depth):
            return []
        inner = [each for word in ("allOf", *_CHOICES) for each in schema.get(word, ())]
        if (reference := schema.get("$ref", "")).startswith("#/"):
            target = self._root
            for name in reference[2:].split("/"):
                target = target.get(name) if isinstance(target, dict) else None
            inner.append(target)
        return [schema, *(part for each in inner for part in self._parts(each, depth - 1))]

    def _fits(self, value: Any) -> bool:
        try:
            return self._is_valid(value)
        except ValueError:  # it met an `ExactFloat`
            return self._is_valid(_exact(value))

    def _compiled(self, prepared: Callable[[Any], Any]) -> jsonschema_rs.Validator:
        missing = []

        def retrieve(uri: str) -> Any:
            """It takes the place of the library's own, which reads files and the network."""
            address = unquote(uri)
            names = [name for name in self._references if f"/{address}".endswith(f"/{unquote(name).lstrip('./')}")]
            if not names:
                missing.append(address.removeprefix(_BASE))
            return prepared(self._references[max(names, key=len)])

        try:
            return jsonschema_rs.validator_for(
                prepared(self._root), validate_formats=False, retriever=retrieve, base_uri=_BASE
            )
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            if missing:
                raise ConfigError(
                    f'it refers to "{printable(missing[0])}", and no file or URL is fetched. '
                    "Put that schema inside this one, or make it a reference in the registry."
                ) from None
            raise ConfigError(f"it is not a JSON Schema: {printable(str(error).splitlines()[0][:300])}") from None

    def _misfit(self, value: Any, *, brief: bool) -> str:
        try:
            if explainer := self._brief_explainer if brief else self._explainer:
                explainer.validate(value)
        except ValidationError as error:
            found = _deepest(error)
            return printable(f"{self._place(found) or 'the value'}: {_cause(found)}")
        return "the schema does not take it."

    def _place(self, error: ValidationError) -> str:
        """A name that the schema does not declare is a map's key, and so content."""
        steps = [
            f"[{step}]" if isinstance(step, int) else f".{step if step in self._names else '*'}"
            for step in error.instance_path
        ]
        if isinstance(error.kind, Kind.Required):
            steps.append(f".{error.kind.property}")
        return "".join(steps).removeprefix(".")

    @cached_property
    def _explainer(self) -> jsonschema_rs.Validator | None:
        return self._hiding(2)

    @cached_property
    def _brief_explainer(self) -> jsonschema_rs.Validator | None:
        return self._hiding(0)

    def _hiding(self, least: int) -> jsonschema_rs.Validator | None:
        """It hides each choice with so many branches that refer. None if a `$ref` points into one of those."""
        annotated = any("unevaluatedItems" in node or "unevaluatedProperties" in node for node in self._nodes())
        with suppress(ConfigError):
            return self._compiled(lambda document: _opaque(document, least, annotated=annotated)[0])
        return None

    @cached_property
    def _names(self) -> set[str]:
        declared = (node["properties"] for node in self._nodes() if isinstance(node.get("properties"), dict))
        return {name for properties in declared for name in properties}

    def _nodes(self) -> Iterator[dict[str, Any]]:
        rest = [self._root, *self._references.values()]
        while rest:
            if isinstance(node := rest.pop(), dict):
                yield node
            rest += node.values() if isinstance(node, dict) else node if isinstance(node, list) else ()


def _document(text: str) -> Any:
    document = _exact(parsed(text))
    if not isinstance(document, dict | bool):
        raise ConfigError("it is not a JSON Schema, which is an object.")
    return {"$schema": _DRAFT} | document if isinstance(document, dict) else document


def _opaque(node: Any, least: int, *, annotated: bool) -> tuple[Any, bool]:
    """A schema that takes the same values, and whether it has a `$ref`.

    The library explains each branch of a failed choice, which takes exponential time where several recurse. Under `not`
    it only decides. So it does under `if`, which newer drafts have, and which keeps what `unevaluated…` goes by.
    """
    if isinstance(node, list):
        items = [_opaque(item, least, annotated=annotated) for item in node]
        return [item for item, _ in items], any(refers for _, refers in items)
    if not isinstance(node, dict):
        return node, False
    made, refers = {}, not node.keys().isdisjoint(("$ref", "$dynamicRef", "$recursiveRef"))
    for name, member in node.items():
        if name in _CHOICES and isinstance(member, list):
            branches = [_opaque(branch, least, annotated=annotated) for branch in member]
            made[name], found = [branch for branch, _ in branches], sum(each for _, each in branches)
            if found >= least:
                choice = {name: made[name]}
                made[name] = [{"if": choice, "else": False} if annotated else {"not": {"not": choice}}]
        else:
            made[name], found = _opaque(member, least, annotated=annotated)
        refers = refers or bool(found)
    return made, refers


def _deepest(error: ValidationError) -> ValidationError:
    """Of a failed choice, the fault in the branch that got furthest into the value."""
    inner = [_deepest(branch[0]) for branch in getattr(error.kind, "context", ()) if branch]
    return max([error, *inner], key=lambda each: len(each.instance_path) + (each.kind.name == "required"))


def _cause(error: ValidationError) -> str:
    """The library's own message quotes the value."""
    keyword, details = error.kind.name, error.kind
    if keyword == "required":
        return 'it is missing, and the schema has it as "required".'
    if isinstance(details, Kind.Type):
        return f'its "type" should be {" or ".join(sorted(details.types))}.'
    if isinstance(details, Kind.AdditionalProperties):
        return f'the schema has no field "{details.unexpected[0][:64]}", and "additionalProperties" is false.'
    return "the schema allows nothing here." if keyword == "falseSchema" else f'it fails the schema\'s "{keyword}".'


def _exact(value: Any) -> Any:
    """The library takes a number that a float cannot hold as a `Decimal`."""
    return _replaced(value, ExactFloat, lambda number: Decimal(repr(number)))


def _replaced(value: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    if isinstance(value := opened(value), dict):
        return {name: _replaced(member, kind, replace) for name, member in value.items()}
    if isinstance(value, list):
        return [_replaced(item, kind, replace) for item in value]
    return replace(value) if isinstance(value, kind) else value
