"""`semel broker`."""

import signal
import time
from contextlib import suppress
from pathlib import Path

import click

from semel.core.errors import SemelError


@click.command()
@click.option("--port", type=int, metavar="N", help="By default a free one, which is remembered in the directory.")
@click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=".semel/broker",
    metavar="D",
    help='Where its data is kept. By default .semel/broker, as for broker = "embedded".',
)
def broker(port: int | None, directory: Path) -> None:
    """Run Apache Kafka on loopback, until SIGTERM or Ctrl-C."""
    from semel.broker import Broker

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), Broker(directory, port=port) as server:
        if server.pid is None:
            raise SemelError(f"a broker already runs in {directory}, at {server.address}. Use it, or another --dir.")
        click.echo(f"Kafka is listening at {server.address}, with its data in {directory}. Ctrl-C stops it.")
        while server.pid:
            time.sleep(0.5)
        raise SemelError(f"Kafka has ended. Its log is {server.log}.")
