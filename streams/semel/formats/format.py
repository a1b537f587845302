"""What turns a record's value or key into an event's, and back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from semel.core.errors import ConfigError, Invalid
from semel.core.event import Headers
from semel.core.json import dumps, loads
from semel.core.peek import Path
from semel.formats.codec import Codec
from semel.log import Record

if TYPE_CHECKING:
    from semel.formats.registry.registry import Registry


class Writer(NamedTuple):
    write: Callable[[Any], bytes]  # raises `Invalid`
    headers: Headers = ()  # for each record that it writes
    names: Collection[str] | None = None  # as `Codec.names`


class Format(ABC):
    #: Whether its bytes are what a person reads and types. Any other is shown and sent as the JSON of its values.
    readable = True
    #: Whether it runs no code of a user's, so that reading a record again has no effect.
    built_in = True
    #: Whether `read` may meet an outage.
    may_wait = False

    @abstractmethod
    def read(self, data: bytes, headers: Headers = ()) -> Any:
        """Raises nothing but `Invalid`, whose cause may be an outage."""

    def codec_of(self, data: bytes, headers: Headers = ()) -> Codec | None:
        """The schema by which `read` reads these bytes. It raises as that does."""
        return None

    def skim(self, records: Sequence[Record], paths: tuple[Path, ...]) -> list[Any] | None:
        """Each record's value as a codec's `skimmer` gives it, or None if one has none. It raises as `read` does."""
        return None

    def writer(self, topic: str, *, dry_run: bool = False) -> Writer:
        """Raises `ConfigError`, or `Unavailable` until the schema is at hand. A dry run registers none."""
        raise ConfigError("this format can only be read. Choose json, text, avro, protobuf, json_schema or registry.")

    def codec_for(self, topic: str) -> Codec | None:
        """The schema by which `writer` writes. It raises as that does."""
        return None

    def bind(self, registry: "Registry | None") -> None:  # noqa: B027
        """Give it the app's registry, before any other use."""


class Json(Format):
    def read(self, data: bytes, headers: Headers = ()) -> Any:
        return loads(data)

    def writer(self, topic: str, *, dry_run: bool = False) -> Writer:
        return Writer(dumps)


class Text(Format):
    def read(self, data: bytes, headers: Headers = ()) -> str:
        try:
            return data.decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise Invalid(f"the event is not UTF-8 text: {error.reason} at byte {error.start}") from None

    def writer(self, topic: str, *, dry_run: bool = False) -> Writer:
        return Writer(_encoded)


class OneSchema(Format):
    """Records with no framing, all of a schema that the app names."""

    def __init__(self, codec: Codec) -> None:
        self._codec = codec
        self.readable = codec.language == "json_schema"

    def read(self, data: bytes, headers: Headers = ()) -> Any:
        return self._codec.read(data)

    def codec_of(self, data: bytes, headers: Headers = ()) -> Codec:
        return self._codec

    def skim(self, records: Sequence[Record], paths: tuple[Path, ...]) -> list[Any] | None:
        skim = self._codec.skimmer(paths)
        return [skim(record.value or b"") for record in records] if skim else None

    def writer(self, topic: str, *, dry_run: bool = False) -> Writer:
        return Writer(self._codec.write, (), self._codec.names())

    def codec_for(self, topic: str) -> Codec:
        return self._codec


JSON, TEXT = Json(), Text()


def _encoded(value: Any) -> bytes:
    if not isinstance(value, str):
        raise Invalid('the format "text" takes text. Use to_string(), or another format.')
    return value.encode()
