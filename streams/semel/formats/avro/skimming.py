"""Cut a schema down to what it takes to reach a few fields, which is all that a router needs of a record."""

from collections.abc import Sequence
from dataclasses import replace

from semel.core.peek import Path
from semel.formats.avro.schema import Type


def skimmed(type: Type, paths: Sequence[Path], *, is_last: bool = True) -> Type:
    """A type that reads the same values at `paths`. It ends after the last, and converts no field beside them."""
    if not all(paths):
        return type
    if type.kind == "union":
        return replace(type, inner=[skimmed(branch, paths, is_last=is_last) for branch in type.inner])
    if type.kind == "record" and paths:
        names, wanted = list(type.fields), {path[0] for path in paths}
        while is_last and names and names[-1] not in wanted:
            names.pop()
        fields = {}
        for name in names:
            rests = [path[1:] for path in paths if path[0] == name]
            fields[name] = skimmed(type.fields[name], rests, is_last=is_last and name == names[-1])
        return replace(type, fields=fields)
    if paths or type.kind in ("record", "enum"):
        return type
    if type.kind == "float":
        return Type("fixed", "fixed", size=4)
    return replace(type, kind="bytes" if type.kind == "string" else type.kind, logical=None)
