"""The database that a step's URL names."""

from semel.steps import Context, DatabaseUrl
from semel_processors.sql.database import Database
from semel_processors.sql.sqlite import Sqlite


class Url(DatabaseUrl):
    @property
    def is_sqlite(self) -> bool:
        return self.sqlite_file is not None

    def database(self, context: Context) -> Database:
        if self.sqlite_file:
            return Sqlite(self.sqlite_file, context)
        settings = self.postgres_settings()
        from semel_processors.sql.postgres import Postgres

        return Postgres(settings, context)
