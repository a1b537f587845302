"""The `notify` option."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import urlsplit

from semel.core.durations import Duration, seconds
from semel.core.errors import ConfigError, within
from semel.core.options import checked
from semel.core.secrets import secret

_OWN_HEADERS = {"content-length", "idempotency-key", "transfer-encoding"}


@dataclass(frozen=True)
class Notify:
    url: str = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    #: The least time between two posts. What comes up in between becomes one summary.
    every: float
    text_only: bool

    @classmethod
    def of(cls, option: str | Mapping[str, Any]) -> Self:
        with within("notify"):
            return cls(*(_read(option) if isinstance(option, str) else _read(**option)))


@checked
def _read(
    url: str, headers: dict[str, str] | None = None, every: Duration = "30s", text_only: bool = False
) -> tuple[str, tuple[tuple[str, str], ...], float, bool]:
    # No error shows the URL or a header's value: a chat webhook's URL is its password.
    try:
        parts = urlsplit(url)
        sound = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        sound = False
    if not sound or re.search(r"[\x00-\x20\x7f]", url):
        raise ConfigError("url: it should start with https:// or http://, name a host, and have no spaces.")
    for name, value in (headers or {}).items():
        if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
            raise ConfigError("headers: a name should be letters, digits and dashes.")
        if not re.fullmatch(r"[\t\x20-\x7e]*", value):
            raise ConfigError(f'headers: the value of "{name}" should be one line of ASCII.')
        if name.lower() in _OWN_HEADERS:
            raise ConfigError(f'headers: semel sets "{name}" itself. Remove it.')
        if name.lower() == "authorization" and parts.username is not None:
            raise ConfigError("headers: the url has a user name already. Remove that, or Authorization.")
        secret(value)
    return secret(url), tuple((headers or {}).items()), seconds(every, "every"), text_only
