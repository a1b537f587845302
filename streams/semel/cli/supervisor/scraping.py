"""The workers' metrics as one scrape. Each series has the label `worker`, so a restart resets only that one's."""

import asyncio
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

from prometheus_client import Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily

from semel.cli.supervisor.child import SILENCE
from semel.cli.supervisor.link import Question, Scrape
from semel.cli.supervisor.seat import Seat
from semel.web.metrics import OwnersGauge, verdicts


async def scrape(app: str, seats: Sequence[Seat]) -> list[Metric]:
    """A worker that does not answer in time has only the series that the supervisor knows, rather than old figures."""
    answers = await asyncio.gather(*map(_ask, seats))
    found = {str(seat.number): answer for seat, answer in zip(seats, answers, strict=True) if answer}
    known = [(str(seat.number), _known(app, seat)) for seat in seats]
    return merged([*known, ("supervisor", ProcessCollector(registry=None).collect())], found)


def merged(known: Iterable[tuple[str, Iterable[Metric]]], found: dict[str, Scrape]) -> list[Metric]:
    families: dict[str, Metric] = {}
    for worker, each in (*known, *_undisputed(found)):
        for family in each:
            whole = families.setdefault(family.name, Metric(family.name, family.documentation, family.type))
            whole.samples += [s._replace(labels=s.labels | {"worker": worker}) for s in family.samples]
    return list(families.values())


def _undisputed(found: dict[str, Scrape]) -> Iterator[tuple[str, Iterable[Metric]]]:
    """A worker may not yet know that it has lost a partition. The later generation is right."""
    owned: set[tuple[str, int]] = set()
    for worker, answer in sorted(found.items(), key=lambda pair: -pair[1].generation):
        families = [family for family in answer.families if family.name not in ("semel_ready", "semel_stuck")]
        if owned.isdisjoint(answer.owned):
            owned |= answer.owned
        else:
            families = [family for family in families if not isinstance(family, OwnersGauge)]
        yield worker, families


async def _ask(seat: Seat) -> Scrape | None:
    with suppress(TimeoutError):
        async with asyncio.timeout(SILENCE):
            answer: Scrape | None = await seat.child.ask(Question.SCRAPE)
            return answer
    return None


def _known(app: str, seat: Seat) -> Iterator[Metric]:
    restarts = CounterMetricFamily("semel_worker_restarts", "How often the worker was started again.", seat.restarts)
    for family in (*verdicts(stuck=bool(seat.child.stuck), ready=seat.child.unready is None), restarts):
        family.samples[0].labels["app"] = app
        yield family
