"""Turn a posted form into a JSON object. Each value is text, and a repeated name gives a list."""

from collections.abc import Iterable, Iterator
from email import message_from_bytes, policy
from urllib.parse import parse_qsl

from semel.core.errors import Invalid
from semel.core.json import dumps

URLENCODED, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"
_MOST_FIELDS = 1000
_TOO_MANY = f"the form has more than {_MOST_FIELDS:,} fields, which is the limit."
_NOT_TEXT = "the form is not in the character set that it names. Send it as UTF-8."


def urlencoded(body: bytes, charset: str | None, *, unwrap: str | None = None) -> bytes:
    """A form whose only field is `unwrap` gives that field's text."""
    if body.removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"{", b"[")):
        return body  # JSON under a wrong label, as `curl -d` sends it
    if body.count(b"&") >= _MOST_FIELDS:
        raise Invalid(_TOO_MANY)
    charset = charset or "utf-8"
    try:
        fields = parse_qsl(body.decode(charset), keep_blank_values=True, encoding=charset, errors="strict")
    except (ValueError, LookupError):
        raise Invalid(_NOT_TEXT) from None
    return fields[0][1].encode() if [name for name, _ in fields] == [unwrap] else _object(fields)


def multipart(body: bytes, content_type: str) -> bytes:
    if body.count(b"\n--") > _MOST_FIELDS:
        raise Invalid(_TOO_MANY)
    try:
        return _object(_parts(b"Content-Type: " + content_type.encode() + b"\r\n\r\n" + body))
    except (ValueError, LookupError, RecursionError):
        raise Invalid(_NOT_TEXT) from None


def _parts(data: bytes) -> Iterator[tuple[str, str]]:
    form = message_from_bytes(data, policy=policy.HTTP)
    if form.defects or not form.is_multipart():
        raise Invalid("the multipart form is cut off, or its boundary is not the one in Content-Type.")
    for part in form.iter_parts():
        name, value = part.get_param("name", header="content-disposition"), part.get_payload(decode=True)
        if part.get_filename() or not isinstance(name, str) or not isinstance(value, bytes):
            raise Invalid("the form holds a file, or a part with no name. Send text fields alone.")
        yield name, value.decode(part.get_content_charset("utf-8"))


def _object(fields: Iterable[tuple[str, str]]) -> bytes:
    values: dict[str, list[str]] = {}
    for name, value in fields:
        values.setdefault(name, []).append(value)
    return dumps({name: each if len(each) > 1 else each[0] for name, each in values.items()})
