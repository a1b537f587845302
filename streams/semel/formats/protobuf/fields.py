"""What reading and writing both ask of a descriptor."""

from collections.abc import Callable
from typing import TypeVar

from google.protobuf.descriptor import Descriptor, FieldDescriptor

T = TypeVar("T")

_KINDS = {
    FieldDescriptor.TYPE_STRING: "string",
    FieldDescriptor.TYPE_BOOL: "boolean",
    **dict.fromkeys((FieldDescriptor.TYPE_BYTES, FieldDescriptor.TYPE_ENUM, FieldDescriptor.TYPE_MESSAGE), "text"),
}


def fields_of(message: Descriptor) -> list[FieldDescriptor]:
    extensions = message.file.pool.FindAllExtensions(message) if message.is_extendable else ()
    return [*message.fields, *sorted(extensions, key=lambda field: field.number)]


def name_of(field: FieldDescriptor) -> str:
    """An extension is named as in Protobuf's JSON."""
    return f"[{field.full_name}]" if field.is_extension else field.name


def entry_of(field: FieldDescriptor) -> tuple[FieldDescriptor, FieldDescriptor] | None:
    """A map's key and value."""
    entry = field.message_type
    if entry is None or not field.is_repeated or not entry.GetOptions().map_entry:
        return None
    return entry.fields_by_number[1], entry.fields_by_number[2]


def kinds_of(field: FieldDescriptor) -> set[str]:
    """As `Codec.kinds` has them."""
    null = {"null"} if field.has_presence else set()
    if field.message_type and field.message_type.file.name == "google/protobuf/wrappers.proto":
        [field] = field.message_type.fields
    return null | {_KINDS.get(field.type, "number")}


class Plans(dict[Descriptor, T]):
    """What `make` gives for each type of message, on first use. Two threads at worst make one twice."""

    def __init__(self, make: Callable[[Descriptor], T]) -> None:
        self._make = make

    def __missing__(self, message: Descriptor) -> T:
        return self.setdefault(message, self._make(message))
