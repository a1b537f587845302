"""Values to bytes. A plan for each type of message checks and fills it in, and the library serializes."""

from collections.abc import Callable, Mapping
from typing import Any

from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message_factory import GetMessageClass

from semel.core.objects import as_json
from semel.formats.inputs import as_bytes, as_list, as_object, as_text
from semel.formats.misfit import Misfit, wrong
from semel.formats.numbers import as_double
from semel.formats.protobuf.fields import Plans, entry_of, fields_of, name_of
from semel.formats.protobuf.known import ANY, CONVERSIONS, MOST_ANYS, TOO_MANY_ANYS, VALUE, WRAPPERS, known_as
from semel.formats.protobuf.scalars import scalar_of
from semel.formats.protobuf.wire import MAX_DEPTH, TOO_DEEP, Budget

#: It puts a value into a message, which lies so deep.
Write = Callable[[Any, Any, Budget, int], None]

_MOST_FIELDS = 5_000_000


class Writer:
    """For the messages of one pool. It raises `Misfit`."""

    def __init__(self, types: Mapping[str, Descriptor]) -> None:
        self._types = types
        self._plans = Plans(self._plan)
        self._classes: Plans[Any] = Plans(GetMessageClass)

    def write(self, value: Any, descriptor: Descriptor, budget: Budget | None = None) -> bytes:
        message = (kind := self._classes[descriptor])()
        self._fill(descriptor, message, value, budget or Budget(_MOST_FIELDS), 0)
        data: bytes = kind.SerializePartialToString(message, deterministic=True)
        return data

    def _fill(self, descriptor: Descriptor, message: Any, value: Any, budget: Budget, depth: int) -> None:
        budget.fields -= len(descriptor.fields) + 1
        if budget.fields < 0:
            raise Misfit(f"its messages have more than {_MOST_FIELDS:,} fields, set or not, which is the limit.")
        if depth > MAX_DEPTH:
            raise Misfit(TOO_DEEP)
        self._classes[descriptor].SetInParent(message)
        self._plans[descriptor](message, value, budget, depth)

    def _plan(self, descriptor: Descriptor) -> Write:
        if (name := known_as(descriptor)) is None:
            return self._object(descriptor)
        if name in WRAPPERS:
            return self._field(descriptor.fields[0])
        if name == VALUE:
            return self._json(descriptor)
        if name == ANY:
            return self._any
        convert = CONVERSIONS[name].write
        return lambda message, value, budget, depth: convert(message, value)

    def _object(self, descriptor: Descriptor) -> Write:
        fields = fields_of(descriptor)
        steps = {name_of(field): (self._field(field), field.has_presence) for field in fields}
        required = [field.name for field in fields if field.is_required]
        oneofs = [[field.name for field in each.fields] for each in descriptor.oneofs if len(each.fields) > 1]

        def write(message: Any, value: Any, budget: Budget, depth: int) -> None:
            members = as_object(value)
            try:
                for name, member in members.items():
                    if name not in steps:
                        raise Misfit(f"{descriptor.name} has no such field. Remove it, or add it to the schema.")
                    step, has_presence = steps[name]
                    if member is not None:
                        step(message, member, budget, depth)
                    elif not has_presence:
                        raise Misfit("it cannot be null. Give it a value, leave it out, or declare it optional.")
                for name in required:
                    if members.get(name) is None:
                        raise Misfit("it is required, and is missing or null.")
            except Misfit as misfit:
                raise misfit.at(str(name)) from None
            for names in oneofs:
                if len(given := [name for name in names if members.get(name) is not None]) > 1:
                    raise Misfit(f"{given[0]} and {given[1]} are in one oneof. Give only one of them.")

        return write

    def _field(self, field: Field) -> Write:
        """It writes one field of the message."""
        name, inner = field.name, field.message_type

        def part(message: Any) -> Any:
            return message.Extensions[field] if field.is_extension else getattr(message, name)

        if entry := entry_of(field):
            write = self._map(*entry)
        elif field.is_repeated:
            write = self._list(field)
        elif inner is not None:
            return lambda message, value, budget, depth: self._fill(inner, part(message), value, budget, depth + 1)
        else:
            convert = scalar_of(field)
            if field.is_extension:
                return lambda message, value, budget, depth: message.Extensions.__setitem__(field, convert(value))
            return lambda message, value, budget, depth: setattr(message, name, convert(value))
        return lambda message, value, budget, depth: write(part(message), value, budget, depth)

    def _list(self, field: Field) -> Write:
        inner, convert = field.message_type, scalar_of(field)

        def write(target: Any, value: Any, budget: Budget, depth: int) -> None:
            for index, item in enumerate(as_list(value)):
                try:
                    if inner is None:
                        target.append(convert(item))
                    else:
                        self._fill(inner, target.add(), item, budget, depth + 1)
                except Misfit as misfit:
                    raise misfit.at(index) from None

        return write

    def _map(self, keys: Field, values: Field) -> Write:
        inner, convert, as_key = values.message_type, scalar_of(values), scalar_of(keys)

        def write(target: Any, value: Any, budget: Budget, depth: int) -> None:
            if (members := as_object(value)) and depth >= MAX_DEPTH:  # an entry is a message
                raise Misfit(TOO_DEEP)
            try:
                for key, member in members.items():
                    if inner is None:
                        target[as_key(key)] = convert(member)
                    else:
                        self._fill(inner, target[as_key(key)], member, budget, depth + 2)
            except Misfit as misfit:
                raise misfit.at(None) from None
            if len(target) < len(members):
                raise Misfit("two keys are the same as text, so one would be lost.")

        return write

    def _json(self, descriptor: Descriptor) -> Write:
        steps = {field.name: self._field(field) for field in descriptor.fields}

        def write(message: Any, value: Any, budget: Budget, depth: int) -> None:
            match value if type(value) in (dict, list) else as_json(value):
                case None:
                    message.null_value = 0
                case bool() as form:
                    message.bool_value = form
                case int() | float() as form:
                    message.number_value = as_double(form)
                case str() as form:
                    message.string_value = as_text(form)
                case dict() | list() as form:
                    steps["struct_value" if isinstance(form, dict) else "list_value"](message, form, budget, depth)
                case _:
                    raise wrong(value, "something that JSON can hold")

        return write

    def _any(self, message: Any, value: Any, budget: Budget, depth: int) -> None:
        members = dict(as_object(value))
        if not isinstance(url := members.pop("@type", None), str):
            raise Misfit('it should have "@type", such as "type.googleapis.com/shop.Order".')
        message.type_url = as_text(url)
        inner = self._types.get(url.rpartition("/")[2])
        if (inner is None or known_as(inner)) and members.keys() != {"value"}:
            kind = "is built in" if inner else "is not in the schema or its imports"
            raise Misfit(f'its type {kind}, so it should have "value" and no other field.')
        if inner is None:
            message.value = as_bytes(members["value"])
            return
        if budget.anys >= MOST_ANYS:
            raise Misfit(TOO_MANY_ANYS)
        budget.anys += 1
        message.value = self.write(members["value"] if known_as(inner) else members, inner, budget)
        budget.anys -= 1
