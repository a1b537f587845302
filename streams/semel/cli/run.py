"""`semel run`."""

import logging
from collections import Counter
from collections.abc import Callable, Coroutine
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import click

from semel.cli import logs
from semel.cli.common import load_app, run_async
from semel.cli.times import length
from semel.core.errors import ConfigError

if TYPE_CHECKING:
    from semel.kafka.app import App

logger = logging.getLogger("semel")


@click.command()
@click.option("--until-idle", is_flag=True, help="Exit once nothing is left to read or retry.")
@click.option("--port", type=click.IntRange(0, 65535), help="Serve webhooks, /livez, /readyz and /metrics here.")
@click.option("--host", metavar="ADDRESS", help="The address of that port. By default 127.0.0.1.")
@click.option("--grace", metavar="TIME", help="How long a stop waits for running calls. By default, their timeout.")
@click.option("--stuck-after", metavar="TIME", default="2m", help="The patience of /livez. By default 2m.")
@click.option(
    "--log-format",
    type=click.Choice(["auto", "text", "json"]),
    default="auto",
    envvar="SEMEL_LOG_FORMAT",
    help="By default $SEMEL_LOG_FORMAT, then auto: text on a terminal, and JSON elsewhere.",
)
@click.option(
    "--loop",
    type=click.Choice(["asyncio", "uvloop"]),
    default="asyncio",
    envvar="SEMEL_LOOP",
    help="By default $SEMEL_LOOP, then asyncio. uvloop makes HTTP calls cheaper, and needs the `uvloop` extra.",
)
def run(
    until_idle: bool,
    port: int | None,
    host: str | None,
    grace: str | None,
    stuck_after: str,
    log_format: str,
    loop: str,
) -> None:
    """Run a worker. SIGTERM or Ctrl-C stops it, after the calls that are running."""
    if host is not None and port is None:
        raise click.UsageError("--host needs --port.")
    with logs.formatted(log_format):
        app, patience = load_app(resources=False), length(stuck_after, "--stuck-after")
        if grace is not None:
            app.grace = length(grace, "--grace")
        try:
            _runner(loop)(_work(app, host or "127.0.0.1", port, patience, until_idle))
        finally:
            _log_outcomes(app)


def _runner(loop: str) -> Callable[[Coroutine[Any, Any, None]], None]:
    if loop == "asyncio":
        return run_async
    try:
        import uvloop
    except ImportError:
        raise ConfigError("--loop uvloop needs the `uvloop` extra. Run: pip install 'semel[uvloop]'") from None
    return uvloop.run


async def _work(app: "App", host: str, number: int | None, patience: float, until_idle: bool) -> None:
    from semel.kafka import running
    from semel.web.port import Port

    port = Port(app, patience)
    async with nullcontext() if number is None else port.listening(host, number):
        await running.run(app, port, until_idle=until_idle)


def _log_outcomes(app: "App") -> None:
    for name, runner in app.engine.worker.runners.items() if app.engine.worker else ():
        counts = [f"{count:,} {outcome}" for outcome, count in Counter(runner.outcomes).most_common() if count]
        logger.info("%s: %s.", name, ", ".join(counts) or "no events")
