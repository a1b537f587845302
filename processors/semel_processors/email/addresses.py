"""Mailboxes and header text. Whatever an event holds, one entry is one address and one header is one line."""

import re
from email.header import Header
from typing import NamedTuple

from yarl import URL

from semel import ConfigError, Event, Reject
from semel_processors.templates import Template

_ATOM = r"[A-Za-z0-9!#$%&'*+/=?^_`{|}~-]+"
_ADDRESS = re.compile(rf"({_ATOM}(?:\.{_ATOM})*)@([\w-]+(?:\.[\w-]+)*)")
_NAMED = re.compile(r"([^<>]*)<([^<>]*)>")
_PLAIN = re.compile(r"[ -~]{0,900}")
_LONGEST = 254  # RFC 5321, section 4.5.3.1.3
_LONGEST_TEXT = 4000  # encoding a header is slow, and blocks the loop


class Mailbox(NamedTuple):
    name: str
    address: str

    def __str__(self) -> str:
        if not self.name:
            return self.address
        name = header_text(self.name, also_encode='"\\')
        return f"{name}\r\n <{self.address}>" if name.startswith("=?") else f'"{name}" <{self.address}>'


class MailboxTemplate:
    """`{email}` or `{name} <{email}>`. It is split before it is filled, so a name stays a name."""

    def __init__(self, text: str, option: str) -> None:
        named = _NAMED.fullmatch(text.strip())
        self._name = Template(named[1].strip().strip('"') if named else "", option)
        self._address = Template(named[2] if named else text, option)
        if not _address("x@x" if self._address.literals == ["", ""] else self._sample()):
            raise ConfigError(
                f'{option}: write one address, as "ada@shop.example", "{{customer.email}}" or '
                '"Ada <ada@shop.example>". Several recipients go in a list.'
            )

    def render(self, event: Event) -> Mailbox:
        if not (address := _address(self._address.render(event))):
            raise Reject(f"{self._address.option}: this event does not give exactly one plain email address.")
        return Mailbox(self._name.render(event).strip(), address)

    def _sample(self) -> str:
        return "x".join(self._address.literals)


def header_text(text: str, also_encode: str = "") -> str:
    """`text` for a header, to be shown as it is, with line breaks as spaces."""
    if len(text) > _LONGEST_TEXT:
        raise Reject(f"a name or the subject is {len(text)} characters long. The limit is {_LONGEST_TEXT}.")
    text = " ".join(text.split())
    # Python's own headers would decode a "=?...?=" in it, which can hide a line break.
    if _PLAIN.fullmatch(text) and "=?" not in text and not set(also_encode) & set(text):
        return text
    return Header(text, "utf-8", maxlinelen=66).encode(linesep="\r\n")


def _address(text: str) -> str | None:
    text = text.strip()
    if len(text) > _LONGEST or not (found := _ADDRESS.fullmatch(text)):
        return None
    try:
        address = f"{found[1]}@{URL.build(host=found[2]).raw_host}"  # an international domain, in ASCII
    except ValueError:
        return None
    return address if _ADDRESS.fullmatch(address) else None  # some letters turn into punctuation
