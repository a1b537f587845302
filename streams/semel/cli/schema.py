"""`semel schema`."""

import click


@click.command()
def schema() -> None:
    """Print the JSON Schema of the TOML file, for an editor."""
    import json

    from semel.config import schema

    click.echo(json.dumps(schema.schema(), indent=2))
