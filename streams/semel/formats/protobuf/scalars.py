"""What writing takes for each type of field that is no message."""

from collections.abc import Callable
from functools import partial
from typing import Any

from google.protobuf.descriptor import EnumDescriptor
from google.protobuf.descriptor import FieldDescriptor as Field

from semel.formats.inputs import as_boolean, as_bytes, as_text, opened
from semel.formats.misfit import Misfit
from semel.formats.numbers import INT32, INT64, as_double, as_integer, as_single

Convert = Callable[[Any], Any]


def scalar_of(field: Field) -> Convert:
    if field.enum_type is not None:
        return _enum(field.enum_type)
    return as_bytes if field.type == Field.TYPE_BYTES else _SCALARS.get(field.cpp_type, as_text)


def _enum(enum: EnumDescriptor) -> Convert:
    numbers = {each.name: each.number for each in enum.values}

    def convert(value: Any) -> int:
        value = opened(value)
        number = numbers.get(value) if isinstance(value, str) else as_integer(value, INT32)
        if number is None or (enum.is_closed and number not in enum.values_by_number):
            raise Misfit(f"it is not in the enum {enum.name}. Choose from: {', '.join(list(numbers)[:20])}.")
        return number

    return convert


_SCALARS: dict[int, Convert] = {
    Field.CPPTYPE_INT32: partial(as_integer, fitting=INT32),
    Field.CPPTYPE_INT64: partial(as_integer, fitting=INT64),
    Field.CPPTYPE_UINT32: partial(as_integer, fitting=range(2**32)),
    Field.CPPTYPE_UINT64: partial(as_integer, fitting=range(2**64)),
    Field.CPPTYPE_DOUBLE: as_double,
    Field.CPPTYPE_FLOAT: as_single,
    Field.CPPTYPE_BOOL: as_boolean,
}
