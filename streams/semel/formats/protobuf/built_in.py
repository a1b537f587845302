"""The files that a registry has built in, so that a schema imports them with no reference."""

from functools import cache
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import google.protobuf
import google.type
from google.protobuf.descriptor_pb2 import FileDescriptorProto

Files = dict[str, FileDescriptorProto]

_HERE = Path(__file__).parent


@cache
def google_files() -> Files:
    modules = [
        import_module(f"{package.__name__}.{module.name}")
        for package in (google.protobuf, google.type)
        for module in iter_modules(package.__path__)
        if module.name.endswith("_pb2")
    ]
    return {each.DESCRIPTOR.name: FileDescriptorProto.FromString(each.DESCRIPTOR.serialized_pb) for each in modules}


@cache
def confluent_texts() -> dict[str, str]:
    return {path.relative_to(_HERE).as_posix(): path.read_text() for path in _HERE.glob("confluent/**/*.proto")}


def is_built_in(name: str) -> bool:
    return name in google_files() or name in confluent_texts()
