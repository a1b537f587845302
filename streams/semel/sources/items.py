"""Read an RSS or Atom document as items, each with an `id` that depends on that item alone. No I/O."""

import html
import re
from contextlib import suppress
from datetime import UTC, datetime
from io import BytesIO
from typing import Any
from urllib.parse import urljoin
from xml.sax import SAXException

import feedparser

from semel.core.canonical import fingerprint
from semel.core.errors import Invalid

Item = dict[str, Any]

MOST_ITEMS = 10_000
_LONGEST_ID = 1000
_MOST_EXPANDED = 32 << 20
_END = re.compile(rb"</(?:\w+:)?(?:rss|feed|RDF)\s*>", re.IGNORECASE)


def items_of(document: bytes, content_type: str, base: str) -> list[Item]:
    """In the reverse of the feed's order, which is oldest first in most. `base` is for relative links."""
    narrow = document.replace(b"\0", b"")  # UTF-16, near enough for finding markup
    entities = re.findall(rb"""<!ENTITY\s+\S+\s+("[^"]*"|'[^']*')""", narrow)
    if max(map(len, entities), default=0) * narrow.count(b"&") > _MOST_EXPANDED:
        raise Invalid("its XML entities could expand past the limit of 32 MiB")
    # A stream, because feedparser takes anything else for a file or URL to open. No base: it would change ids.
    parsed = feedparser.parse(BytesIO(document), response_headers={"content-type": content_type})
    if not parsed.get("version") and not parsed.entries:
        raise Invalid("it is neither RSS nor Atom. Check the url")
    # Sloppy XML is read as far as it goes, but half an item would get another id than the whole.
    if isinstance(parsed.get("bozo_exception"), SAXException) and not _END.search(narrow):
        raise Invalid("its XML is cut off")
    if len(parsed.entries) > MOST_ITEMS:
        raise Invalid(f"it has more than {MOST_ITEMS:,} items, which is the limit")
    return [_item(entry, base) for entry in reversed(parsed.entries)]


def _item(entry: Any, base: str) -> Item:
    fields = dict(entry)  # without feedparser's aliases, which read one date in place of another
    guid, link = _text(fields.get("id")), _text(fields.get("link"))
    if link == guid and not re.match("https?://", link or "", re.IGNORECASE):
        link = None  # feedparser takes any guid for a link
    title = _text(fields.get("title"))
    if title and "html" in fields.get("title_detail", {}).get("type", ""):
        title = _text(html.unescape(re.sub(r"<[^<>]*>", "", title)))
    summary = _text(fields.get("summary"))
    enclosures = [href for each in entry.get("enclosures", ()) if (href := _text(each.get("href")))]
    id = guid or link or fingerprint([title, summary, enclosures, _text(fields.get("published"))])
    return {
        "id": id if len(id) <= _LONGEST_ID else fingerprint(id),
        "title": title,
        "link": link and _absolute(base, link),
        "summary": summary,
        "content": next((_text(each.get("value")) for each in fields.get("content", ())), None),
        "author": _text(fields.get("author")),
        "published": _time(fields.get("published_parsed") or fields.get("updated_parsed")),
        "updated": _time(fields.get("updated_parsed")),
        "tags": [term for tag in fields.get("tags", ()) if (term := _text(tag.get("term")))],
        "enclosures": [_absolute(base, href) for href in enclosures],
    }


def _text(value: object) -> str | None:
    return value.strip().encode(errors="replace").decode() or None if isinstance(value, str) else None


def _absolute(base: str, link: str) -> str:
    try:
        return urljoin(base, link)
    except ValueError:
        return link


def _time(parts: Any) -> str | None:
    with suppress(ValueError, TypeError):
        year, month, day, hour, minute, second = parts[:6]
        return datetime(year, month, day, hour, minute, min(second, 59), tzinfo=UTC).isoformat()[:-6] + "Z"
    return None
