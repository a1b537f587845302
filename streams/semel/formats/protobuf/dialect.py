"""Confluent's registry and tools write .proto text that protoc refuses. Make it compile, and mean the same."""

import re

from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import DescriptorProto

from semel.core.errors import ConfigError
from semel.formats.protobuf.fields import fields_of

# A map comes spelt out as a message with this option. A reserved number stands in for it until it is compiled.
_MARK = 2**29 - 1
_NO_KEYS = (Field.TYPE_MESSAGE, Field.TYPE_GROUP, Field.TYPE_FLOAT, Field.TYPE_DOUBLE, Field.TYPE_BYTES)
_META = "confluent/meta.proto"
_PARTS = re.compile(
    r"""
      "(?:\\.|[^"\\\n])*+"? | '(?:\\.|[^'\\\n])*+'? | //.* | /\*[\s\S]*?(?:\*/|\Z)
    | (?P<map>\boption\s++map_entry\s*+=\s*+true\b)
    | \(\s*+\.?(?P<meta>confluent\.[a-z_]+_meta)\b
    """,
    re.VERBOSE,
)


def standard(text: str) -> str:
    def mended(part: re.Match[str]) -> str:
        if part["map"]:
            return f"reserved {_MARK}"
        # Without the dot, a package such as io.confluent.connect would look for it in itself.
        return f"(.{part['meta']}" if part["meta"] else part[0]

    parts = list(_PARTS.finditer(text))
    # The registry takes these options without their import. At the end, it moves no line of an error.
    lacks_import = any(part["meta"] for part in parts) and not any(part[0][1:-1] == _META for part in parts)
    return _PARTS.sub(mended, text) + (f'\nimport "{_META}";\n' if lacks_import else "")


def restore_maps(message: DescriptorProto) -> None:
    """Undo, in a compiled message and those inside it, what `standard` did."""
    if [each.start for each in message.reserved_range] == [_MARK]:
        message.options.map_entry = True
        message.ClearField("oneof_decl")
        for field in message.field:
            field.ClearField("proto3_optional")
            field.ClearField("oneof_index")
    for nested in message.nested_type:
        restore_maps(nested)


def check_maps(message: Descriptor) -> None:
    """The compiler has not seen a map that was spelt out, and the library crashes on a wrong one."""
    for field in fields_of(message):
        if (entry := field.message_type) is None or not entry.GetOptions().map_entry:
            continue
        parts = [(each.number, each.is_repeated or each.type == Field.TYPE_GROUP) for each in entry.fields]
        is_list = field.is_repeated and not field.is_extension and field.type == Field.TYPE_MESSAGE
        if not is_list or parts != [(1, False), (2, False)] or entry.fields[0].type in _NO_KEYS or entry.is_extendable:
            raise ConfigError(f"{field.full_name} has a map's entry as its type, and is no map. Write map<K, V>.")
