"""One message of a Protobuf schema."""

import pkgutil
from collections.abc import Collection, Sequence
from copy import copy
from pathlib import Path
from typing import Any, Self, cast

from google.protobuf.descriptor import Descriptor
from google.protobuf.message import Message

from semel.core.errors import ConfigError, Invalid, within
from semel.core.options import checked, unknown
from semel.formats.codec import Codec, Kinds, Reference
from semel.formats.misfit import Misfit
from semel.formats.protobuf.fields import entry_of, fields_of, kinds_of, name_of
from semel.formats.protobuf.known import ANY, VALUE, known_as
from semel.formats.protobuf.reading import Reader
from semel.formats.protobuf.schema import Indexes, Schema
from semel.formats.protobuf.wire import TOO_DEEP, budget_of
from semel.formats.protobuf.writing import Writer


class Protobuf(Codec):
    """The first message of a file. With `new_fields`, reading passes over fields that the schema lacks."""

    language = "protobuf"

    def __init__(self, schema: Schema, *, new_fields: bool) -> None:
        if not schema.messages:
            raise ConfigError("it has no message. Name the file that has it.")
        _, self.text, self.references = schema.source
        self._messages = schema.messages
        self._reader = Reader(schema.types, new_fields=new_fields)
        self._writer = Writer(schema.types)
        self.indexes, self._descriptor = next(iter(schema.messages.items()))
        self._siblings: dict[str | Indexes, Self] = {}

    @classmethod
    def from_registry(cls, text: str, references: Sequence[Reference]) -> Self:
        return cls(Schema.from_registry(text, references), new_fields=False)

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        for name in options.keys() - {"schema", "class", "message"}:
            raise unknown("option", name, ["schema", "class", "message"])
        if ("schema" in options) == ("class" in options):
            raise ConfigError("set either schema, a .proto file or a descriptor set, or class, a generated class.")
        if "schema" in options:
            schema, message = _of_file(**options)
        elif "message" in options:
            raise ConfigError("message: the class says which it is. Remove it.")
        else:
            descriptor = _of_class(options["class"])
            schema, message = Schema.from_descriptor(descriptor.file), descriptor.full_name
        first = cls(schema, new_fields=True)
        return first.message(message) if message else first

    def message(self, which: str | Indexes) -> Self:
        if (found := self._siblings.get(which)) is None:
            indexes = self._indexes(which) if isinstance(which, str) else which
            if indexes not in self._messages:
                raise ConfigError(f"the schema has no message at the indexes {list(indexes)}.")
            found = copy(self)
            found.indexes, found._descriptor = indexes, self._messages[indexes]
            self._siblings[which] = found
        return found

    def read(self, data: bytes) -> Any:
        try:
            return self._reader.read(data, self._descriptor, budget_of(data))
        except Misfit as misfit:
            raise misfit.invalid() from None
        except RecursionError:
            raise Invalid(TOO_DEEP) from None

    def write(self, value: Any) -> bytes:
        try:
            return self._writer.write(value, self._descriptor)
        except Misfit as misfit:
            raise misfit.invalid() from None
        except RecursionError:
            raise Invalid(TOO_DEEP) from None

    def kinds(self) -> Kinds:
        return {field.name: kinds_of(field) for field in self._descriptor.fields}

    def is_unset(self, path: tuple[str, ...]) -> bool:
        """Only a `Value` can be null, as the members of a `Struct` are."""
        message, names = self._descriptor, iter(path)
        for name in names:
            if (known := known_as(message)) is not None:
                return known == ANY
            if (field := message.fields_by_name.get(name)) and (entry := entry_of(field)):
                field, _ = entry[1], next(names, None)
                if field.message_type and known_as(field.message_type) == VALUE:
                    return False
            if field is None or field.message_type is None:
                return True
            message = field.message_type
        if known_as(message) == VALUE:
            raise Invalid(f'"{".".join(path)}" is a {VALUE}, so null and unset read alike. Give it another type.')
        return True

    def names(self) -> Collection[str] | None:
        return None if known_as(self._descriptor) else list(map(name_of, fields_of(self._descriptor)))

    def _indexes(self, name: str) -> Indexes:
        """The package may be left out."""
        known = {each.full_name: indexes for indexes, each in self._messages.items()}
        if not (found := known.get(name) or known.get(f"{self._descriptor.file.package}.{name}")):
            raise unknown("message", name, known)
        return found


@checked
def _of_file(*, schema: str | Path, message: str | None = None) -> tuple[Schema, str | None]:
    with within("schema"):
        return Schema.from_file(Path(schema), message), message


def _of_class(spec: Any) -> Descriptor:
    try:
        found = pkgutil.resolve_name(spec) if isinstance(spec, str) else spec
    except Exception as error:  # importing runs the module
        raise ConfigError(f'class: "{spec}" cannot be imported: {error}. Write it as "module:Class".') from None
    if not (isinstance(found, type) and issubclass(found, Message) and found is not Message):
        raise ConfigError('class: it should be a class that protoc generated, such as "shop_pb2:Order".')
    return cast(Descriptor, found.DESCRIPTOR)
