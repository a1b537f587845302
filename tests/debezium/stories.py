"""What happens to each source while Debezium watches. Each story yields its stages, by name."""

from tests.debezium.connector import Connectors
from tests.debezium.mysql_source import MySql
from tests.debezium.postgres_source import KEYS, Database, Shop
from tests.debezium.recording import Stage
from tests.debezium.samples import LARGE, POSTGRES_SAMPLES, SETTINGS
from tests.support.waiting import until

_STREAMING = "Processing messages"


def postgres(lab, seed, size):
    shop = Shop(lab.postgres, seed)
    settings = {"skipped.operations": "none", "signal.data.collection": "public.signals"}
    with Connectors(lab, shop, {"pg": settings}) as debezium:

        def stage():
            debezium.catch_up()
            return Stage({table: debezium.take(f"pg.public.{table}") for table in KEYS}, shop.rows())

        def snapshot():
            with shop.open_across_snapshot(debezium.start):
                debezium.wait_for(_STREAMING)

        shop.copy(size)
        shop.add_part()
        snapshot()
        yield "a snapshot, and a transaction that was open across it", stage()

        shop.change(size)
        debezium.catch_up()
        debezium.stop()
        shop.change(size // 2)
        debezium.start()
        shop.add_column("added")
        shop.change(size // 2)
        yield "random changes, a restart and a new column", stage()

        shop.change(size)
        debezium.catch_up()
        debezium.kill()
        shop.change(size // 2)
        debezium.start()
        yield "Debezium killed", stage()

        shop.add_column("filled")  # the log has nothing of its default in the rows that there are
        shop.signal("incremental")
        shop.change(size // 2)
        debezium.wait_for("incremental snapshotting of table 'public.items' finished")
        yield "an incremental snapshot among changes", stage()

        with shop.connection.transaction():
            shop.insert()
            shop.run("TRUNCATE items, parts")
            shop.copy(size // 2)
        shop.change(size)
        yield "a truncate of two tables", stage()

        debezium.stop()
        idle = (
            "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = 'pg' AND NOT active"
        )
        until(lambda: shop.run(idle).rowcount)
        debezium.forget_offsets()
        shop.change(size // 2, removing=False)  # no snapshot tells of a row that has gone
        snapshot()
        yield "a lost slot, and a second snapshot", stage()

        shop.signal("blocking")
        debezium.wait_for("Snapshot ended", 2)
        shop.change(size // 2)
        yield "a blocking snapshot", stage()


def settings(lab, seed, size):
    """The same samples under each group of settings, from a snapshot and from the log."""
    source = Database(lab.postgres)
    columns = ", ".join(f"{name} {sample.sql}" for name, sample in POSTGRES_SAMPLES.items())
    source.run(f"CREATE TABLE samples (id int PRIMARY KEY, {columns})")
    source.run("CREATE TABLE keyless (code text); CREATE TABLE keyed (at timestamp(3) PRIMARY KEY)")
    large = ", ".join(f'"{kind.replace("[]", "s")}" {kind}' for kind in LARGE)
    source.run(f"CREATE TABLE large (id int PRIMARY KEY, {large})")
    for kind in LARGE:
        source.run(f'ALTER TABLE large ALTER "{kind.replace("[]", "s")}" SET STORAGE EXTERNAL')

    def insert(id):
        values = [sample.text for sample in POSTGRES_SAMPLES.values()]
        source.run(f"INSERT INTO samples VALUES ({id}{', %s' * len(values)})", values)

    with Connectors(lab, source, SETTINGS) as debezium:
        insert(1)
        debezium.start()
        debezium.wait_for(_STREAMING, len(SETTINGS))
        insert(2)
        source.run("DELETE FROM samples WHERE id = 2")
        source.run("INSERT INTO keyless VALUES ('a'); INSERT INTO keyed VALUES ('2026-02-28 01:02:03.456')")
        source.run(f"INSERT INTO large VALUES (1{', %s' * len(LARGE)})", list(LARGE.values()))
        source.run("UPDATE large SET id = 1")
        source.run("SELECT pg_logical_emit_message(true, 'note', 'text')")
        debezium.catch_up()
        topics = {name: f"{name}.public.samples" for name in SETTINGS} | {
            **{f"large {name}": f"{name}.public.large" for name in ("defaults", "connect", "isostring")},
            "keyless": "defaults.public.keyless",
            "keyed": "connect.public.keyed",
            "message": "defaults.message",
            "transaction": "connect.transaction",
            "heartbeat": "__debezium-heartbeat.connect",
        }
        yield "samples", Stage({name: debezium.take(topic) for name, topic in topics.items()}, {})


def mysql(lab, seed, size):
    settings = {"skipped.operations": "none", "signal.data.collection": "shop.signals"}
    with MySql(lab.directory / "mysql", seed) as shop, Connectors(lab, shop, {"my": settings}) as debezium:

        def stage():
            debezium.catch_up()
            topics = {"items": "my.shop.items", "samples": "my.shop.samples", "schema": "my"}
            return Stage({name: debezium.take(topic) for name, topic in topics.items()}, {"items": shop.rows()})

        shop.insert(size)
        shop.add_sample(1)
        debezium.start()
        debezium.wait_for("Connected to binlog")
        shop.add_sample(2)
        shop.change(size)
        shop.run("FLUSH BINARY LOGS")
        shop.change(size)
        yield "a snapshot, random changes and binlog 1000000", stage()

        debezium.stop()
        debezium.start()
        debezium.catch_up()  # it stores its offsets after the first batch, and then once a minute
        shop.change(size)
        debezium.catch_up()
        debezium.kill()
        debezium.start()
        yield "Debezium killed", stage()

        shop.add_column()
        shop.signal()
        shop.change(size // 2)
        debezium.wait_for("incremental snapshotting of table 'shop.items' finished")
        yield "a new column, and an incremental snapshot", stage()

        shop.run("TRUNCATE items")
        shop.insert(size // 2)
        shop.change(size)
        yield "a truncate", stage()

        shop.compressed_changes()
        yield "a compressed transaction", stage()
