"""The kill switch: `semel pause` and `semel resume`."""

from typing import TYPE_CHECKING, Any

import click

from semel.cli.common import by_option, load_app, on_kafka, printable, reason_option
from semel.core.durations import seconds

if TYPE_CHECKING:
    from semel.core.commands import Command

_pipeline = click.option("--pipeline", metavar="NAME", help="Only this pipeline's steps.")
_tag = click.option("--tag", metavar="TAG", help="Only the steps with this tag.")


@click.command()
@_pipeline
@_tag
@reason_option
@by_option
def pause(pipeline: str | None, tag: str | None, **who: Any) -> None:
    """Start no more calls, on any worker, until `resume`."""
    from semel.operations import switches
    from semel.pipeline.switches import steps_under

    app = load_app()
    pipelines = list(app.pipelines.values())
    on_kafka(app, lambda log: switches.pause(log, app.settings, pipelines, (pipeline, tag), **who))
    steps = ", ".join(f"{name}/{step}" for name, step in steps_under((pipeline, tag), pipelines))
    click.echo(printable(f"Paused: {steps}. Calls that are running will finish."))


@click.command()
@_pipeline
@_tag
@click.option("--discard-older", metavar="AGE", help="Drop the events that are older than this, such as 12h.")
@reason_option
@by_option
def resume(pipeline: str | None, tag: str | None, discard_older: str | None, **who: Any) -> None:
    """Lift the pauses that lie within what is named."""
    from semel.operations import switches

    app, age = load_app(), None if discard_older is None else seconds(discard_older, "--discard-older")
    pipelines = list(app.pipelines.values())
    lifted, standing = on_kafka(
        app, lambda log: switches.resume(log, app.settings, pipelines, (pipeline, tag), discard_older=age, **who)
    )
    for each in lifted:
        click.echo(printable(f"Resumed {_steps(each)}."))
    if not lifted:
        click.echo(f"No pause was lifted{', so nothing is discarded' if age else ''}.")
    elif age:
        click.echo(f"Events that are now older than {discard_older} are discarded as they come to these steps.")
    for each in standing:
        named = {"--pipeline": each.pipeline, "--tag": each.tag}
        options = "".join(f" {option} {name}" for option, name in named.items() if name)
        why = f" ({each.reason})" if each.reason else ""
        lift = f"That ends when {each.origin} gives false" if each.origin else f"`semel resume{options}` lifts that"
        click.echo(printable(f"Still paused: {_steps(each)}, by {each.by}{why}. {lift}."))
    if not lifted and (standing or age):
        raise click.exceptions.Exit(1)


def _steps(pause: "Command") -> str:
    from semel.core.commands import spoken_switch

    return spoken_switch((pause.pipeline, pause.tag))
