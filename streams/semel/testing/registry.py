"""A schema registry in memory. It answers what semel and Confluent's clients ask, and checks no compatibility."""

from hashlib import sha256
from typing import Any
from urllib.parse import unquote
from uuid import UUID

from semel.core.canonical import canonical
from semel.formats.registry.registry import Reply


class MemoryRegistry:
    name = "the simulated schema registry"

    def __init__(self) -> None:
        #: Each schema, as the registry's API gives it, by id.
        self.schemas: dict[int, dict[str, Any]] = {}
        #: The ids of each subject's versions.
        self.subjects: dict[str, list[int]] = {}

    def register(self, subject: str, schema: dict[str, Any]) -> int:
        """`schema` is a request's body: `schema`, and perhaps `schemaType` and `references`. Returns its id."""
        content = _content(schema)
        id = self._id_of(content) or max(self.schemas, default=0) + 1
        self.schemas[id] = content
        if id not in (versions := self.subjects.setdefault(subject, [])):
            versions.append(id)
        return id

    def request(self, method: str, path: str, body: Any = None) -> Reply:
        match method, *map(unquote, path.partition("?")[0].strip("/").split("/")):
            case "GET", "subjects":
                return Reply(200, sorted(self.subjects))
            case "GET", "schemas", "ids" | "guids", name:
                found = [each for id, each in self.schemas.items() if name in (str(id), each["guid"])]
                return Reply(200, found[0]) if found else _missing(40403, "Schema")
            case "POST", "subjects", subject, "versions":
                return self._version(subject, self.register(subject, body))
            case (_, "subjects", subject, *_) if subject not in self.subjects:
                return _missing(40401, "Subject")
            case "POST", "subjects", subject:
                id = self._id_of(_content(body))
                return self._version(subject, id) if id in self.subjects[subject] else _missing(40403, "Schema")
            case "GET", "subjects", subject, "versions", version:
                ids = self.subjects[subject]
                known = {"latest": ids[-1], "-1": ids[-1]} | {str(number): id for number, id in enumerate(ids, 1)}
                return self._version(subject, known[version]) if version in known else _missing(40402, "Version")
        return _missing(404, "Path")

    def _id_of(self, content: dict[str, Any]) -> int:
        return next((id for id, each in self.schemas.items() if each == content), 0)

    def _version(self, subject: str, id: int) -> Reply:
        version = self.subjects[subject].index(id) + 1
        return Reply(200, {"subject": subject, "version": version, "id": id, **self.schemas[id]})


def _content(schema: dict[str, Any]) -> dict[str, Any]:
    content = {"schema": schema["schema"], "references": schema.get("references") or []}
    if (kind := schema.get("schemaType") or "AVRO") != "AVRO":
        content["schemaType"] = kind
    return content | {"guid": str(UUID(bytes=sha256(canonical(content)).digest()[:16]))}


def _missing(code: int, what: str) -> Reply:
    return Reply(404, {"error_code": code, "message": f"{what} not found"})
