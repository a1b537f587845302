"""A real MySQL on loopback, and seeded random changes to a table in it."""

import getpass
import json
import random
import shutil
import signal
import subprocess

from semel.broker.ports import HOST
from semel.broker.tether import Tethered
from tests.debezium.samples import MYSQL_SAMPLES
from tests.support.ports import free_port
from tests.support.waiting import until


def is_installed():
    return bool(shutil.which("mysqld") and shutil.which("mysql"))


class MySql:
    def __init__(self, directory, seed):
        self._directory, self._port = directory, free_port()
        self._chance = random.Random(seed)
        self._last_id = 0

    def __enter__(self):
        self._directory.mkdir()
        server = ["mysqld", "--no-defaults", f"--user={getpass.getuser()}", f"--datadir={self._directory / 'data'}"]
        subprocess.run([*server, "--initialize-insecure"], check=True, capture_output=True)
        server += [f"--bind-address={HOST}", f"--port={self._port}", "--mysqlx=OFF", "--socket=mysql.sock"]
        server += ["--gtid-mode=ON", "--enforce-gtid-consistency=ON", "--default-time-zone=+00:00", "--sync-binlog=0"]
        self._server = Tethered(server, self._directory / "mysql.log")
        until(lambda: not self._client("CREATE DATABASE shop", "mysql").returncode, 120)
        samples = ", ".join(f"{name} {sample.sql}" for name, sample in MYSQL_SAMPLES.items())
        self.run(f"""
            RESET BINARY LOGS AND GTIDS TO 999999;
            CREATE TABLE samples (id int PRIMARY KEY, {samples});
            CREATE TABLE signals (id varchar(64) PRIMARY KEY, type varchar(32), data varchar(2048));
            CREATE TABLE items (id bigint PRIMARY KEY, count int NOT NULL, price decimal(10, 2), day date, name text)
        """)
        return self

    def __exit__(self, *_):
        self._server.end(signal.SIGKILL)

    def connector(self, prefix):
        return {
            "connector.class": "io.debezium.connector.mysql.MySqlConnector",
            "database.hostname": HOST,
            "database.port": self._port,
            "database.user": "root",
            "database.server.id": 2,
            "database.include.list": "shop",
            "schema.history.internal": "io.debezium.storage.file.history.FileSchemaHistory",
            "schema.history.internal.file.filename": f"{prefix}.history",
        }

    def run(self, sql):
        done = self._client(sql, "shop")
        assert not done.returncode, done.stderr
        return done.stdout

    def rows(self):
        names, *rows = (line.split("\t") for line in self.run("SELECT * FROM items ORDER BY id").splitlines())
        return [{name: None if text == "NULL" else text for name, text in zip(names, row, strict=True)} for row in rows]

    def add_sample(self, id):
        self.run(f"INSERT INTO samples VALUES ({id}, {', '.join(each.text for each in MYSQL_SAMPLES.values())})")

    def insert(self, count):
        self.run(self._insert(count))

    def change(self, count):
        statements = []
        for _ in range(count):
            statements += ["BEGIN", *(self._statement() for _ in range(self._chance.choice([1, 3]))), "COMMIT"]
        self.run(";\n".join(statements))

    def compressed_changes(self):
        changes = "UPDATE items SET count = count + 1, name = repeat('a', 500) ORDER BY id LIMIT 3;" * 3
        self.run(f"SET binlog_transaction_compression = ON; BEGIN; {changes} COMMIT")

    def add_column(self):
        self.run("ALTER TABLE items ADD filled int NOT NULL DEFAULT 7")

    def signal(self):
        data = json.dumps({"data-collections": ["shop.items"], "type": "incremental"})
        self.run(f"INSERT INTO signals VALUES ('1', 'execute-snapshot', '{data}')")

    def _statement(self):
        id, kind = self._chance.randint(self._last_id // 2, self._last_id), self._chance.randrange(6)
        if kind == 0:
            return self._insert(3)
        if kind == 1:
            return f"DELETE FROM items WHERE id = {id}"
        if kind == 2:  # in one event, each row takes the key that the one before it gave up
            self._last_id += 1
            return f"UPDATE items SET id = id + 1 WHERE id > {self._last_id - 4} ORDER BY id DESC"
        if kind == 3:  # one event changes a row twice
            return (
                f"INSERT INTO items (id, count) VALUES ({id}, 1), ({id}, 1) ON DUPLICATE KEY UPDATE count = count + 1"
            )
        return f"UPDATE items SET count = count + 1, price = price / 2 WHERE id BETWEEN {id} AND {id + 2}"

    def _insert(self, count):
        rows = []
        for id in range(self._last_id + 1, self._last_id + count + 1):
            price, day = self._chance.randrange(-99999, 99999) / 100, self._chance.randint(10, 28)
            rows.append(f"({id}, 0, {price}, '2026-02-{day}', {self._chance.choice(['NULL', repr('naïve')])})")
        self._last_id += count
        return f"INSERT INTO items (id, count, price, day, name) VALUES {', '.join(rows)}"

    def _client(self, sql, database):
        options = [f"--host={HOST}", f"--port={self._port}", "--user=root", "--default-character-set=utf8mb4"]
        command = ["mysql", "--no-defaults", *options, "--batch", database]
        return subprocess.run(command, input=sql, capture_output=True, text=True)
