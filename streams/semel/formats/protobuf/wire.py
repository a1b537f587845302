"""Look through a message's bytes for what the protobuf library would take in silence.

It sets aside a field that it cannot place, cuts a number down to its field's width, and takes memory for every field
of every message, whether set or not.
"""

from collections.abc import Container
from typing import NamedTuple

from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor import FieldDescriptor as Field

from semel.formats.misfit import Misfit
from semel.formats.protobuf.fields import fields_of, name_of

#: Messages inside one another. It is the protobuf library's limit.
MAX_DEPTH = 100
TOO_DEEP = f"its messages are nested more than {MAX_DEPTH} deep, which is the limit. Flatten it."

DAMAGED = "it is cut off or damaged, or has text that is not UTF-8."

#: A record's messages may have so many fields between them, and so many more for each of its bytes.
FREE_FIELDS, FIELDS_A_BYTE = 100_000, 2

_VARINT, _EIGHT_BYTES, _LENGTH, _GROUP, _GROUP_END, _FOUR_BYTES = range(6)
_WIRE_TYPES = {
    **dict.fromkeys((Field.TYPE_DOUBLE, Field.TYPE_FIXED64, Field.TYPE_SFIXED64), _EIGHT_BYTES),
    **dict.fromkeys((Field.TYPE_STRING, Field.TYPE_BYTES, Field.TYPE_MESSAGE), _LENGTH),
    **dict.fromkeys((Field.TYPE_FLOAT, Field.TYPE_FIXED32, Field.TYPE_SFIXED32), _FOUR_BYTES),
    Field.TYPE_GROUP: _GROUP,
}
#: What a varint may be, as a signed number of 64 bits.
_RANGES = {
    Field.TYPE_BOOL: range(2),
    **dict.fromkeys((Field.TYPE_INT32, Field.TYPE_ENUM), range(-(2**31), 2**31)),
    **dict.fromkeys((Field.TYPE_UINT32, Field.TYPE_SINT32), range(2**32)),
}
_OTHER_SCHEMA = "Check that the producer writes with this schema."


class Budget:
    """What is left to one record."""

    __slots__ = ("anys", "fields")

    def __init__(self, fields: int) -> None:
        self.fields = fields
        #: How many of `Any` are around the message at hand.
        self.anys = 0


def budget_of(data: bytes) -> Budget:
    return Budget(FREE_FIELDS + FIELDS_A_BYTE * len(data))


class _Slot(NamedTuple):
    name: str
    message: Descriptor | None = None
    numbers: Container[int] | None = None


class _Layout(NamedTuple):
    by_tag: dict[int, _Slot]
    by_number: dict[int, str]
    is_open: bool  # to fields that it does not know


_UNKNOWN, _UNKNOWN_GROUP = _Slot(""), _Layout({}, {}, True)


class Inspector:
    """With `new_fields`, a number that the schema lacks is passed over, since the producer's may be newer."""

    def __init__(self, *, new_fields: bool) -> None:
        self._new_fields = new_fields
        self._layouts: dict[Descriptor | None, _Layout] = {None: _UNKNOWN_GROUP}

    def check(self, data: bytes, message: Descriptor, budget: Budget) -> None:
        """Raises `Misfit`."""
        try:
            self._walk(data, 0, len(data), message, budget, 0, None)
        except IndexError:
            raise Misfit(DAMAGED) from None

    def _walk(
        self, data: bytes, at: int, end: int, message: Descriptor | None, budget: Budget, depth: int, stop: int | None
    ) -> int:
        """Through one message, which if it is a group ends with the tag `stop`. Returns where it ended."""
        by_tag, by_number, is_open = self._layouts.get(message) or self._layout(message)
        budget.fields -= len(by_number) + 1
        if budget.fields < 0:
            raise Misfit(
                f"its messages have more than {FREE_FIELDS:,} fields, set or not, and {FIELDS_A_BYTE} for each byte, "
                "which is the limit. Send fewer in a record."
            )
        if depth > MAX_DEPTH:
            raise Misfit(TOO_DEEP)
        while at < end:
            tag, at = (data[at], at + 1) if data[at] < 0x80 else _varint(data, at)
            if (slot := by_tag.get(tag)) is None:
                if tag == stop:
                    return at
                slot = _unknown(tag, by_number, is_open)
            name, inner, numbers = slot
            try:
                if (kind := tag & 7) == _VARINT:
                    number, at = (data[at], at + 1) if data[at] < 0x80 else _varint(data, at)
                    if numbers is not None and number not in numbers:
                        raise _out_of(numbers)
                elif kind == _LENGTH:
                    size, start = (data[at], at + 1) if data[at] < 0x80 else _varint(data, at)
                    if not start <= (at := start + size) <= end:
                        raise Misfit(DAMAGED)
                    if inner is not None:
                        self._walk(data, start, at, inner, budget, depth + 1, None)
                    elif numbers is not None:
                        _check_packed(data, start, at, numbers)
                elif kind == _GROUP:
                    at = self._walk(data, at, end, inner, budget, depth + 1, tag + 1)
                else:
                    at += 8 if kind == _EIGHT_BYTES else 4
            except Misfit as misfit:
                raise misfit.at(name) if name else misfit from None
        if at > end or stop is not None:
            raise Misfit(DAMAGED)
        return at

    def _layout(self, message: Descriptor | None) -> _Layout:
        assert message is not None
        # The library drops a map's whole entry for a field that it does not know.
        layout = _Layout({}, {}, self._new_fields and not message.GetOptions().map_entry)
        for field in fields_of(message):
            enum = field.enum_type
            numbers = frozenset(enum.values_by_number) if enum and enum.is_closed else _RANGES.get(field.type)
            slot, kind = _Slot(name_of(field), field.message_type, numbers), _WIRE_TYPES.get(field.type, _VARINT)
            layout.by_number[field.number] = slot.name
            layout.by_tag[field.number << 3 | kind] = slot
            if field.is_repeated and kind != _GROUP:
                layout.by_tag[field.number << 3 | _LENGTH] = slot
        self._layouts[message] = layout
        return layout


def _varint(data: bytes, at: int) -> tuple[int, int]:
    number = shift = 0
    while (byte := data[at]) >= 0x80 and shift < 63:
        number |= (byte & 0x7F) << shift
        shift += 7
        at += 1
    number |= byte << shift
    if number >> 64:
        raise Misfit(DAMAGED)
    return number - (number >> 63 << 64), at + 1


def _check_packed(data: bytes, at: int, end: int, numbers: Container[int]) -> None:
    while at < end:
        number, at = _varint(data, at)
        if number not in numbers:
            raise _out_of(numbers)


def _unknown(tag: int, by_number: dict[int, str], is_open: bool) -> _Slot:
    if not 8 <= tag < 2**32 or tag & 7 == _GROUP_END or tag & 7 > _FOUR_BYTES:
        raise Misfit(DAMAGED)
    if tag >> 3 in by_number:
        raise Misfit(f"it was written as another type. {_OTHER_SCHEMA}").at(by_number[tag >> 3])
    if not is_open:
        raise Misfit(f"it has a field numbered {tag >> 3}, which the schema lacks. {_OTHER_SCHEMA}")
    return _UNKNOWN


def _out_of(numbers: Container[int]) -> Misfit:
    problem = "does not fit its type" if isinstance(numbers, range) else "is not in its enum, which is closed"
    return Misfit(f"the number {problem}. {_OTHER_SCHEMA}")
