"""Which database a URL names."""

import re
from urllib.parse import unquote

from semel import ConfigError
from semel.steps import Context, secret
from semel_processors.sql.database import Database
from semel_processors.sql.sqlite import Sqlite

_SQLITE = "sqlite:///"
_POSTGRES = re.compile(r"postgres(?:ql)?://(?:[^:@/]*(?::(?P<password>[^@/]*))?@)?(?P<place>[^?]*)(?P<query>.*)")


class Url:
    """A checked `url` option."""

    def __init__(self, text: str) -> None:
        self._text = text
        self.is_sqlite = text.startswith(_SQLITE)
        if self.is_sqlite:
            if text.removeprefix(_SQLITE) in ("", ":memory:"):
                raise ConfigError("url: name a file, as in sqlite:///shop.db.")
            return
        parts = _POSTGRES.match(text)
        if not parts:
            raise ConfigError(
                "url: write sqlite:///relative.db, sqlite:////absolute.db or postgresql://user@host/database."
            )
        if "@" in parts["place"]:
            # The driver would take a piece of the password for the host, and print it.
            raise ConfigError('url: in a user name or password, write "@" as %40 and "/" as %2F.')
        for password in (parts["password"] or "", *re.findall(r"password=([^&]*)", parts["query"])):
            secret(password)
            secret(unquote(password))

    def database(self, context: Context) -> Database:
        if self.is_sqlite:
            return Sqlite(self._text.removeprefix(_SQLITE), context)
        try:
            from semel_processors.sql.postgres import Postgres
        except ImportError as error:
            raise ConfigError(
                f"PostgreSQL needs the postgres extra ({error}). Run: pip install 'semel[postgres]'"
            ) from None
        return Postgres(self._text, context)
