"""The contract of a schema language. Its library is an extra, and is imported on first use."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from importlib import import_module
from typing import Any, NamedTuple, Self

from semel.core.errors import ConfigError
from semel.core.peek import Path

#: Each language's class, by the name that is its `type` in a format and its extra.
LANGUAGES = {"avro": "avro.codec:Avro", "protobuf": "protobuf.codec:Protobuf", "json_schema": "json_schema:JsonSchema"}

#: The language of a schema's file.
SUFFIXES = {".avsc": "avro", ".proto": "protobuf", ".json": "json_schema"}
#: For each field, JSON's names for its types. "text" stands for any other that `write` takes as text, such as a date.
Kinds = Mapping[str, set[str]]


class Reference(NamedTuple):
    """A schema that another one imports, by the name that it is imported under."""

    name: str
    text: str
    #: What it imports in turn. It is set only for registering.
    references: "tuple[Reference, ...]" = ()


class Codec(ABC):
    """One schema, parsed. Making one raises `ConfigError`; reading and writing raise nothing but `Invalid`.

    Values are JSON's, and `Decimal`, `datetime`, `date`, `time`, `UUID` and `bytes`. No error shows content.
    """

    #: Its name in `LANGUAGES`.
    language: str
    #: The schema as a registry takes it.
    text: str
    #: What has to be registered before `text`.
    references: tuple[Reference, ...] = ()
    #: Where its message is in a Protobuf file. Other languages have none.
    indexes: tuple[int, ...] | None = None

    @classmethod
    @abstractmethod
    def from_registry(cls, text: str, references: Sequence[Reference]) -> Self:
        """Each reference comes once, and after those that it imports."""

    @classmethod
    @abstractmethod
    def from_options(cls, **options: Any) -> Self:
        """From a `format` table, less its `type`."""

    @abstractmethod
    def read(self, data: bytes) -> Any:
        """The value that takes up all of `data`."""

    @abstractmethod
    def write(self, value: Any) -> bytes:
        """It takes what `read` gives, that value's JSON, and models. Nothing is rounded or left out."""

    @abstractmethod
    def kinds(self) -> Kinds:
        """Of its top-level fields, so that a table's cells can be given types."""

    def skimmer(self, paths: tuple[Path, ...]) -> Callable[[bytes], Any] | None:
        """A quicker `read`, if there is one. Its value is right at `paths` alone, and it may miss a fault elsewhere."""
        return None

    def is_unset(self, path: Path) -> bool:
        """Whether a None that `read` gave at `path` is a field that was left out, and no null."""
        return False

    def names(self) -> Collection[str] | None:
        """The only top-level fields that `write` takes, if it is that simple."""
        return None

    def message(self, which: str | tuple[int, ...]) -> Self:
        """Another message of a Protobuf file, by its name or its indexes."""
        raise ConfigError("message: only a Protobuf schema has several. Remove it.")


def codec_class(language: str) -> type[Codec]:
    module, name = LANGUAGES[language].split(":")
    try:
        found: type[Codec] = getattr(import_module(f"semel.formats.{module}"), name)
    except ImportError as error:
        extra = language.replace("_", "-")
        raise MissingExtra(f"{error.name} is not installed. Install semel with its extra: semel[{extra}].") from None
    return found


class MissingExtra(ConfigError):
    """A language's library is not installed, which is no fault of a schema."""
