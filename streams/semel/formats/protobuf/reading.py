"""Bytes to values. The library parses, and a plan for each type of message converts."""

from collections.abc import Callable, Mapping
from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass

from semel.formats.misfit import Misfit
from semel.formats.numbers import shortest
from semel.formats.protobuf.fields import Plans, entry_of, fields_of, name_of
from semel.formats.protobuf.known import ANY, CONVERSIONS, MOST_ANYS, TOO_MANY_ANYS, VALUE, WRAPPERS, known_as
from semel.formats.protobuf.wire import DAMAGED, FREE_FIELDS, Budget, Inspector, budget_of

Read = Callable[[Any, Budget], Any]


class Reader:
    """For the messages of one pool. It raises `Misfit`."""

    def __init__(self, types: Mapping[str, Descriptor], *, new_fields: bool) -> None:
        self._types = types
        self._inspector = Inspector(new_fields=new_fields)
        self._plans = Plans(self._plan)
        self._classes: Plans[Any] = Plans(GetMessageClass)
        # A message takes two bytes at least, so a record of this size is within any budget.
        self._small = 2 * (FREE_FIELDS // (max((len(fields_of(each)) for each in types.values()), default=0) + 3) - 1)

    def read(self, data: bytes, descriptor: Descriptor, budget: Budget) -> Any:
        if inspected := len(data) > self._small or budget.anys:
            self._inspector.check(data, descriptor, budget)
        kind = self._classes[descriptor]
        try:
            message = kind.FromString(data)
        except (DecodeError, UnicodeDecodeError):
            self._inspector.check(data, descriptor, budget_of(data))
            raise Misfit(DAMAGED) from None
        if not inspected:
            # If the fields that it knows give the same bytes again, nothing was lost. That is quicker to find out.
            kind.DiscardUnknownFields(message)
            if kind.SerializePartialToString(message) != data:
                self._inspector.check(data, descriptor, budget)
        return self._plans[descriptor](message, budget)

    def _plan(self, descriptor: Descriptor) -> Read:
        if (name := known_as(descriptor)) is None:
            return self._object(descriptor)
        if name in WRAPPERS:
            [field] = descriptor.fields
            only, read = field.name, self._field(field) or _as_it_is
            return lambda message, budget: read(getattr(message, only), budget)
        if name == VALUE:
            return self._json(descriptor)
        if name == ANY:
            return self._any
        convert = CONVERSIONS[name].read
        return lambda message, _: convert(message)

    def _object(self, descriptor: Descriptor) -> Read:
        fields = fields_of(descriptor)
        steps = {field: (name_of(field), self._field(field)) for field in fields}
        defaults = {name_of(field): _default(field) for field in fields}
        containers = [(name_of(field), dict if entry_of(field) else list) for field in fields if field.is_repeated]
        required = [field.name for field in fields if field.is_required]
        listed = self._classes[descriptor].ListFields

        def read(message: Any, budget: Budget) -> dict[str, Any]:
            value = defaults.copy()
            for name, empty in containers:
                value[name] = empty()
            try:
                for field, member in listed(message):
                    name, convert = steps[field]
                    value[name] = member if convert is None else convert(member, budget)
                for name in required:
                    if value[name] is None and not message.HasField(name):
                        raise Misfit("it is required, and missing.")
            except Misfit as misfit:
                raise misfit.at(name) from None
            return value

        return read

    def _field(self, field: Field) -> Read | None:
        """None if the library's value is the one."""
        if entry := entry_of(field):
            return _map(_KEYS.get(entry[0].type, str), self._single(entry[1]) or _as_it_is)
        read = self._single(field)
        if not field.is_repeated:
            return read
        return _list(read) if read else lambda items, _: items[:]

    def _single(self, field: Field) -> Read | None:
        if (inner := field.message_type) is not None:
            plans = self._plans  # looked up late, since a message may hold itself
            return plans[inner] if known_as(inner) in CONVERSIONS else lambda each, budget: plans[inner](each, budget)
        if field.enum_type is not None:
            names = {each.number: each.name for each in list(field.enum_type.values)[::-1]}  # the first of aliases
            return lambda number, _: names.get(number, number)
        if field.type == Field.TYPE_FLOAT:
            return lambda number, _: shortest(number)
        return _text if field.type == Field.TYPE_STRING else None

    def _json(self, descriptor: Descriptor) -> Read:
        steps = {field: self._single(field) or _as_it_is for field in descriptor.fields if field.enum_type is None}

        def read(message: Any, budget: Budget) -> Any:
            for field, member in message.ListFields():
                if field in steps:
                    return steps[field](member, budget)
            return None

        return read

    def _any(self, message: Any, budget: Budget) -> dict[str, Any]:
        url = message.type_url
        if (inner := self._types.get(url.rpartition("/")[2])) is None:
            return {"@type": url, "value": message.value}
        if budget.anys >= MOST_ANYS:
            raise Misfit(TOO_MANY_ANYS)
        budget.anys += 1
        value = self.read(message.value, inner, budget)
        budget.anys -= 1
        return {"@type": url, "value": value} if known_as(inner) else {"@type": url, **value}


def _default(field: Field) -> Any:
    if field.has_presence or field.is_repeated:
        return None
    return field.default_value if field.enum_type is None else field.enum_type.values[0].name


def _list(read: Read) -> Read:
    def read_all(items: Any, budget: Budget) -> list[Any]:
        values = []
        try:
            for item in items[:]:
                values.append(read(item, budget))
        except Misfit as misfit:
            raise misfit.at(len(values)) from None
        return values

    return read_all


def _map(name: Callable[[Any], str], read: Read) -> Read:
    def read_all(members: Any, budget: Budget) -> dict[str, Any]:
        try:
            # The library's order differs between processes, and one event must give the same bytes in each.
            return {name(key): read(members[key], budget) for key in sorted(members)}
        except TypeError:  # a key came as bytes
            raise Misfit(_NOT_TEXT) from None
        except Misfit as misfit:
            raise misfit.at(None) from None

    return read_all


def _as_it_is(value: Any, budget: Budget) -> Any:
    return value


def _text(value: str | bytes, budget: Budget | None = None) -> str:
    if isinstance(value, bytes):  # proto2 does not check
        raise Misfit(_NOT_TEXT)
    return value


_NOT_TEXT = "it has text that is not UTF-8. Declare it as bytes."
_KEYS: dict[int, Callable[[Any], str]] = {Field.TYPE_STRING: _text, Field.TYPE_BOOL: lambda key: str(key).lower()}
