"""What a pause can name, and the option `pause_when`."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

from semel.clients.databases import DatabaseUrl
from semel.clients.queries.flag import Flag
from semel.core.audit import printable
from semel.core.commands import Switch, covers
from semel.core.durations import Duration, seconds
from semel.core.errors import ConfigError, within
from semel.core.keys import digest
from semel.core.options import checked, unknown
from semel.pipeline.pipeline import Pipeline

_SHORTEST, _LONGEST_TIMEOUT = 0.2, 30.0
_SHOWN = 200


class PauseWhen:
    """A query that pauses some steps unless it gives false."""

    @checked
    def __init__(
        self, *, url: str, query: str, every: Duration = "1s", pipeline: str | None = None, tag: str | None = None
    ) -> None:
        if not query.strip() or "\0" in query:
            raise ConfigError("query: write a SELECT that gives true or false.")
        self.every = seconds(every, "every")
        if self.every < _SHORTEST:
            raise ConfigError('every: a poll has to connect and end within it. Make it "200ms" or longer.')
        self.switch: Switch = pipeline, tag
        database = DatabaseUrl(url)
        self.read = (flag := Flag(database, query, min(self.every, _LONGEST_TIMEOUT))).read
        self.read_blocking = flag.read_blocking
        #: The same on every worker, and after a change of the login or of `every`.
        self.id = digest((ascii((database.place, query, pipeline, tag)),)).hex()
        words = " ".join(printable(query).split())
        self.origin = printable(f'the query "{words[:_SHOWN]}{"..." * (len(words) > _SHOWN)}" on {database.place}')


def read_pause_when(tables: Iterable[Mapping[str, Any]]) -> list[PauseWhen]:
    found: dict[str, PauseWhen] = {}
    for number, table in enumerate(tables, 1):
        with within(f"pause_when {number}"):
            each = PauseWhen(**table)
            if found.setdefault(each.id, each) is not each:
                raise ConfigError("an earlier one has the same database, query, pipeline and tag. Remove one.")
    return list(found.values())


def check_pause_when(conditions: Iterable[PauseWhen], pipelines: Collection[Pipeline]) -> None:
    for number, each in enumerate(conditions, 1):
        with within(f"pause_when {number}"):
            check_switch(each.switch, pipelines, "`tag`")


def check_switch(switch: Switch, pipelines: Collection[Pipeline], tag_option: str = "--tag") -> None:
    """A mistyped name would pause nothing, while its operator thought otherwise."""
    name, tag = switch
    chosen = [each for each in pipelines if name in (None, each.name)]
    if name is not None and not chosen:
        raise unknown("pipeline", name, [each.name for each in pipelines])
    tags = {tag for each in chosen for stage in each.stages for tag in stage.tags}
    if tag is not None and not tags:
        where = "the app" if name is None else f'"{name}"'
        raise ConfigError(f'there is no tag "{tag}": no step of {where} has `tags`. Leave {tag_option} out.')
    if tag is not None and tag not in tags:
        raise unknown("tag" if name is None else f'tag in "{name}" named', tag, tags)


def steps_under(switch: Switch, pipelines: Iterable[Pipeline]) -> list[tuple[str, str]]:
    """As pipeline and step."""
    return [
        (each.name, stage.name) for each in pipelines for stage in each.stages if covers(switch, each.name, stage.tags)
    ]
