"""An app's schemas. Each is fetched and parsed once, and no method blocks: it raises `Pending` meanwhile."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple, Protocol
from urllib.parse import quote
from uuid import UUID

from semel.core.audit import printable
from semel.core.errors import ConfigError, Invalid
from semel.core.signals import Unavailable
from semel.formats.codec import Codec, MissingExtra, Reference, codec_class
from semel.formats.registry.fetcher import Absent, Blocking, Fetcher

#: A number, or the GUID that a header holds.
SchemaId = int | UUID

#: The languages, by the registry's names for them.
SCHEMA_TYPES = {"AVRO": "avro", "PROTOBUF": "protobuf", "JSON": "json_schema"}
_MOST_REFERENCES, _LONGEST_CHAIN = 1000, 100


class Reply(NamedTuple):
    status: int
    body: Any  # None unless it is JSON


class Api(Protocol):
    name: str

    def request(self, method: str, path: str, body: Any = None) -> Reply: ...


class Version(NamedTuple):
    """A schema that records can be written with."""

    id: int
    guid: UUID | None
    codec: Codec


class Registry:
    """Where the registry cannot answer, a method raises `Unavailable`."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._fetcher = Fetcher()
        #: A schema that cannot be used has the reason in its place.
        self._codecs: dict[SchemaId, Codec | str] = {}
        self._versions: dict[str, Version] = {}

    def codec(self, id: SchemaId) -> Codec:
        """Raises `Invalid` if the registry lacks it, or it cannot be parsed."""
        if (found := self._codecs.get(id)) is None:
            try:
                found = self._codecs[id] = self._fetcher.answer(f"schema {id}", partial(self._by_id, id))
            except Absent as absent:
                found = f"{self._api.name} has no {absent}. Check that the producer uses the same registry."
        if isinstance(found, str):
            raise Invalid(found)
        return found

    def version(self, subject: str, own: Codec | None = None) -> Version:
        """The subject's latest schema, or `own` once it is registered there. Raises `ConfigError`."""
        what = f'the subject "{subject}"' + (f" ({hash((own.text, own.references)):x})" if own else "")
        if what not in self._versions:
            try:
                found = self._fetcher.answer(what, partial(self._of_subject, subject, own))
            except Absent as absent:
                found = f"{self._api.name} has no {absent}. Register a schema under it, or name another subject."
            if isinstance(found, str):
                raise ConfigError(found)
            self._versions[what] = found
            self._codecs.setdefault(found.id, found.codec)
        return self._versions[what]

    def check(self) -> None:
        """Block until the registry has shown that it is one, and takes the login."""
        reply = self._api.request("GET", "/subjects?limit=1")
        if reply.status != 200 or not isinstance(reply.body, list):
            raise self._unhealthy(reply)

    @contextmanager
    def simulated(self, api: Api | None = None) -> Iterator[None]:
        """Meanwhile every look-up blocks, and goes to `api` if that is given."""
        state = vars(self).copy()
        self._api, self._fetcher, self._codecs, self._versions = api or self._api, Blocking(), {}, {}
        try:
            yield
        finally:
            vars(self).update(state)

    def _by_id(self, id: SchemaId) -> Codec | str:
        schema = self._get(f"/schemas/{'ids' if isinstance(id, int) else 'guids'}/{id}", f"schema {id}")
        return self._parsed(schema, f"schema {id}")

    def _of_subject(self, subject: str, own: Codec | None) -> Version | str:
        path = f"/subjects/{quote(subject, safe='')}"
        if own is None:
            found = self._get(f"{path}/versions/latest", f'subject "{subject}"')
            codec = self._codecs.get(found["id"]) or self._parsed(found, f"schema {found['id']}")
        else:
            [kind] = (name for name, language in SCHEMA_TYPES.items() if language == own.language)
            try:
                found, codec = self._registered(kind, Reference(subject, own.text, own.references), {}), own
            except ConfigError as refusal:
                return str(refusal)
        guid = found.get("guid")
        return codec if isinstance(codec, str) else Version(found["id"], UUID(guid) if guid else None, codec)

    def _registered(self, kind: str, source: Reference, versions: dict[str, int]) -> dict[str, Any]:
        """Under its name. Its imports go first, each under the name that it is imported by, as Confluent's do."""
        for each in source.references:
            if each.name not in versions:
                if "version" not in (found := self._registered(kind, each, versions)):
                    found = self._registered(kind, each, versions)  # registering may give only the id
                versions[each.name] = found["version"]
        path, schema = f"/subjects/{quote(source.name, safe='')}", dict[str, Any](schema=source.text, schemaType=kind)
        if names := [each.name for each in source.references]:
            schema["references"] = [{"name": name, "subject": name, "version": versions[name]} for name in names]
        # Looking it up first needs no right to write.
        if (reply := self._api.request("POST", path, schema)).status == 404:
            reply = self._api.request("POST", f"{path}/versions", schema)
        if reply.status in (409, 422):
            raise ConfigError(f'{self._api.name} refuses the schema for the subject "{source.name}": {_message(reply)}')
        return self._object(reply, "id")

    def _parsed(self, schema: dict[str, Any], name: str) -> Codec | str:
        kind, references = schema.get("schemaType") or "AVRO", dict[str, Reference | None]()
        if kind not in SCHEMA_TYPES:
            return f"{name} is of the type {printable(kind)}. semel reads Avro, Protobuf and JSON Schema."
        try:
            language = codec_class(SCHEMA_TYPES[kind])
            self._gather(schema, references)
            return language.from_registry(schema["schema"], [*filter(None, references.values())])
        except MissingExtra as error:
            raise Unavailable(f"{name} cannot be read: {error}") from None
        except ConfigError as error:
            return f"{name} cannot be used: {error}"
        except RecursionError:  # asking again would not help
            return f"{name} cannot be used: it is nested too deeply."
        except Absent as absent:
            raise Absent(f"{absent}, which {name} refers to") from None

    def _gather(self, schema: dict[str, Any], found: dict[str, Reference | None], depth: int = 1) -> None:
        for each in schema.get("references") or ():
            name, subject, version = each["name"], each["subject"], int(each["version"])
            if name in found:
                continue
            if len(found) >= _MOST_REFERENCES:
                raise ConfigError(f"it has more than {_MOST_REFERENCES} references, which is the limit.")
            if depth > _LONGEST_CHAIN:
                raise ConfigError(f"it has a chain of more than {_LONGEST_CHAIN} references, which is the limit.")
            found[name] = None
            # A version that was deleted softly still serves the schemas that refer to it.
            path = f"/subjects/{quote(subject, safe='')}/versions/{version}?deleted=true"
            imported = self._get(path, f'version {version} of the subject "{subject}"')
            self._gather(imported, found, depth + 1)
            del found[name]
            found[name] = Reference(name, imported["schema"])

    def _get(self, path: str, what: str) -> dict[str, Any]:
        reply = self._api.request("GET", path)
        if reply.status in (400, 404, 422):
            # A proxy or a wrong URL answers 404 too, and then no event is at fault.
            if not (isinstance(reply.body, dict) and reply.body.get("error_code") in (40401, 40402, 40403)):
                self.check()
            raise Absent(what)
        return self._object(reply, "schema")

    def _object(self, reply: Reply, member: str) -> dict[str, Any]:
        if reply.status != 200 or not isinstance(reply.body, dict) or member not in reply.body:
            raise self._unhealthy(reply)
        return reply.body

    def _unhealthy(self, reply: Reply) -> Unavailable:
        if reply.status >= 500 or reply.status in (408, 429):
            return Unavailable(f"{self._api.name} answered {reply.status}: {_message(reply)}".removesuffix(": "))
        return Unavailable(f"{self._api.name} answered {reply.status}, and not as a registry does. Check registry.url.")


def _message(reply: Reply) -> str:
    return printable(str(reply.body.get("message", ""))[:300]) if isinstance(reply.body, dict) else ""
