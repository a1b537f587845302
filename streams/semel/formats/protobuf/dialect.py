"""Confluent's registry and tools write .proto text that protoc refuses. Make it compile, and mean the same."""

import re

from google.protobuf.descriptor_pb2 import DescriptorProto

# A map comes spelt out as a message with this option. A reserved number stands in for it until it is compiled.
_MARK = 2**29 - 1
_ENTRY = ["key", "value"]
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
    if [each.start for each in message.reserved_range] == [_MARK] and [f.name for f in message.field] == _ENTRY:
        message.options.map_entry = True
        message.ClearField("oneof_decl")
        for field in message.field:
            field.ClearField("proto3_optional")
            field.ClearField("oneof_index")
    for nested in message.nested_type:
        restore_maps(nested)
