"""`semel console`."""

from contextlib import closing, suppress

import click

from semel.cli.common import load_app, run_async


@click.command()
@click.option("--port", type=click.IntRange(0, 65535), default=8765, help="By default 8765.")
@click.option("--host", default="127.0.0.1", metavar="ADDRESS", help="By default 127.0.0.1. Others need a token.")
@click.option("--token", envvar="SEMEL_CONSOLE_TOKEN", help="What visitors must give. By default $SEMEL_CONSOLE_TOKEN.")
@click.option("--allow-host", "names", multiple=True, metavar="NAME", help="A DNS name that it is reached by.")
def console(port: int, host: str, token: str | None, names: tuple[str, ...]) -> None:
    """Serve the web console for the person on call."""
    import asyncio
    import signal

    from semel.kafka.cluster import Cluster
    from semel.kafka.connection import address, connect
    from semel.kafka.groups import KafkaSurvey
    from semel.kafka.log import KafkaLog
    from semel.web.console.api import Api
    from semel.web.console.guard import Guard
    from semel.web.console.server import serving

    guard, app = Guard(host, token, names), load_app()

    def another() -> closing[KafkaLog]:
        return closing(KafkaLog(Cluster(address(app.settings), app.settings.kafka)))

    async def serve() -> None:
        async with connect(app.settings) as log:
            api = Api(log, app.settings, app.pipelines, lambda: KafkaSurvey(log).is_live(app.conf.id), connect=another)
            async with serving(api, guard, host, port) as url:
                stop = asyncio.Event()
                asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
                click.echo(f"The console of {app.settings.name} is at {url}")
                await stop.wait()

    with suppress(KeyboardInterrupt):
        run_async(serve())
