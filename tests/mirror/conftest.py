import pytest

from semel.steps import Context
from semel_processors import SqlMirror
from tests.support.database import Database


class Target(Database):
    """A database as its user sees it, and the steps opened on it."""

    def __init__(self, url):
        super().__init__(url)
        self.steps = []

    async def mirror(self, dry_run=False, envelope="debezium", **options):
        step = SqlMirror(self.url, **{"table": "items", **options})
        await step.open(Context("shop", "items", "mirror", 4, 20, None, dry_run, envelope=envelope))
        self.steps.append(step)
        return step

    def rows(self, columns="*", table="items"):
        return self(f"SELECT {columns} FROM {table} ORDER BY 1")

    def tables(self):
        postgres = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
        return sorted(
            name for (name,) in self("SELECT name FROM sqlite_master WHERE type = 'table'" if self.path else postgres)
        )


@pytest.fixture(scope="session")
def shared_database(postgres):
    postgres.start()
    return postgres.create_database()


@pytest.fixture(params=["sqlite", "postgres"])
async def db(request, tmp_path):
    if request.param == "sqlite":
        db = Target(f"sqlite:///{tmp_path}/shop.db")
        db("SELECT 1")
    else:
        request.getfixturevalue("postgres").start()
        db = Target(request.getfixturevalue("shared_database"))
        db("DROP SCHEMA public CASCADE", "CREATE SCHEMA public")  # far quicker than a database for each test
    yield db
    for step in db.steps:
        await step.close()
