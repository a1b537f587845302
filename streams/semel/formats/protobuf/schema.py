"""One .proto file and its imports, from wherever they come, in a descriptor pool of their own."""

from base64 import b64decode, b64encode
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Self

from google.protobuf.descriptor import Descriptor, FileDescriptor
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from semel.core.audit import printable
from semel.core.errors import ConfigError
from semel.formats.codec import Reference
from semel.formats.protobuf.built_in import Files, google_files, is_built_in
from semel.formats.protobuf.compiler import compile_texts
from semel.formats.protobuf.dialect import check_maps, restore_maps, standard

Indexes = tuple[int, ...]


class Schema:
    """`texts` has those of the files that came as .proto text. Making one raises `ConfigError`."""

    def __init__(self, root: str, files: Files, texts: Mapping[str, str]) -> None:
        files = _needed(root, files)
        # Java counts the messages in the text, where a map has none. A descriptor has one for each.
        indexed = list(_indexed(files[root].message_type, files[root].package, count_maps=root not in texts))
        self._pool = DescriptorPool()
        sources: dict[str, Reference] = {}
        for name, file in files.items():
            if name in texts:
                for message in file.message_type:
                    restore_maps(message)
            try:
                self._pool.AddSerializedFile(file.SerializeToString())
            except (TypeError, ValueError) as error:
                raise ConfigError(f"it is not a valid schema: {printable(str(error))}") from None
            imports = tuple(sources[each] for each in file.dependency if not is_built_in(each))
            sources[name] = Reference(name, texts.get(name) or b64encode(file.SerializeToString()).decode(), imports)
        #: The root file, as a registry takes it.
        self.source = sources[root]
        #: Every message in the pool, by its full name.
        self.types: dict[str, Descriptor] = {
            name: self._pool.FindMessageTypeByName(name) for file in files.values() for name in _names(file)
        }
        for descriptor in self.types.values():
            check_maps(descriptor)
        #: The root file's messages.
        self.messages = {indexes: self.types[name] for indexes, name in indexed if name in self.types}

    @classmethod
    def from_registry(cls, text: str, references: Sequence[Reference]) -> Self:
        sources = {each.name: each.text for each in references if not is_built_in(each.name)}
        root, importer = (_unused(name, sources) for name in ("schema.proto", "importer.proto"))
        sources[root] = text
        known = {name: file for name, source in sources.items() if (file := _decoded(name, source))}
        texts = {name: source for name, source in sources.items() if name not in known}
        # A descriptor goes through the compiler too. The library checks less, and crashes on some that it takes.
        inputs = {name: standard(each) for name, each in texts.items()}
        inputs |= {importer: f'syntax = "proto3"; import "{root}";'} if root in known else {}
        return cls(root, compile_texts(inputs, known), texts)

    @classmethod
    def from_file(cls, path: Path, message: str | None) -> Self:
        """A .proto file, or of a descriptor set the file that has `message`, or else its last."""
        try:
            content = path.read_bytes()
            if path.suffix == ".proto":
                files = compile_texts({path.name: standard(content.decode("utf-8-sig"))}, {}, beside=path.parent)
                own = (name for name in files if name == path.name or not is_built_in(name))
                return cls(path.name, files, {name: (path.parent / name).read_text("utf-8-sig") for name in own})
            files = {each.name: each for each in FileDescriptorSet.FromString(content).file}
        except OSError as error:
            raise ConfigError(f"{path} cannot be read: {error.strerror}. Check the path.") from None
        except UnicodeDecodeError:
            raise ConfigError(f"{path} or one of its imports is not UTF-8. Save it as that.") from None
        except DecodeError:
            files = {}
        if not files:
            raise ConfigError(f"{path} is no descriptor set. If it is .proto text, end its name in .proto.")
        having = (name for name, file in files.items() if {message, f"{file.package}.{message}"} & _names(file))
        return cls([*files, *having][-1], files, {})

    @classmethod
    def from_descriptor(cls, root: FileDescriptor) -> Self:
        files, left = Files(), [root]
        while left:
            if (file := left.pop()).name not in files:
                files[file.name] = FileDescriptorProto.FromString(file.serialized_pb)
                left += file.dependencies
        return cls(root.name, files, {})


def _unused(name: str, taken: Container[str]) -> str:
    while name in taken:
        name = f"_{name}"
    return name


def _decoded(name: str, source: str) -> FileDescriptorProto | None:
    """A file that came as a descriptor in base64, under the name that it is imported by."""
    try:
        file = FileDescriptorProto.FromString(b64decode("".join(source.split()), validate=True))
        file.name = name
    except (ValueError, DecodeError):
        return None
    return file


def _needed(root: str, given: Files) -> Files:
    """The root and all that it imports, each after its own imports."""
    files, imports, left = given | google_files(), dict[str, Sequence[str]](), [root]
    while left:
        if (name := left.pop()) in imports:
            continue
        if name not in files:
            raise ConfigError(f'it lacks "{printable(str(name))}". Make it with --include_imports.')
        imports[name] = files[name].dependency
        left += imports[name]
    try:
        return {name: files[name] for name in TopologicalSorter(imports).static_order()}
    except CycleError:
        raise ConfigError("its files import one another in a circle. Move what they share to a file.") from None


def _names(file: FileDescriptorProto) -> set[str]:
    return {name for _, name in _indexed(file.message_type, file.package, count_maps=False)}


def _indexed(
    messages: Iterable[DescriptorProto], scope: str, outer: Indexes = (), *, count_maps: bool
) -> Iterator[tuple[Indexes, str]]:
    for index, message in enumerate(each for each in messages if count_maps or not each.options.map_entry):
        if not message.options.map_entry:
            indexes, name = (*outer, index), f"{scope}.{message.name}".removeprefix(".")
            yield indexes, name
            yield from _indexed(message.nested_type, name, indexes, count_maps=count_maps)
