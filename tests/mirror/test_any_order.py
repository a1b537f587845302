"""Random histories of a source table, delivered in random ways. `MIRROR_SEEDS=500` searches further."""

import asyncio
import os
import random
from collections import defaultdict

import pytest

from semel import Hold
from semel.steps import NotYet
from tests.mirror.source import LARGE, Source

SEEDS = range(int(os.environ.get("MIRROR_SEEDS", "6")))
KEYS = range(6)  # few, so that they are used again


def history(chance):
    source, truncates = Source(), chance.choice([0, 0.02, 0.05])

    def values(names):
        return {name: chance.choice([None, *[f"{name} {chance.random()}"] * 5]) for name in names}

    for key in chance.sample(KEYS, 3):
        source.insert("r", id=key, **values(["name", *LARGE]))
    for _ in range(70):
        others, roll = [name for name in source.columns if name != "id"], chance.random()
        used, free = [key for (key,) in source.rows], [key for key in KEYS if (key,) not in source.rows]
        some = values(name for name in others if chance.random() < 0.3)
        if roll < truncates:
            source.truncate()
        elif roll < truncates + 0.02:
            source.add_column(f"extra{len(source.columns)}")
        elif free and (roll < 0.25 or not used):
            source.insert(id=chance.choice(free), **values(others))
        elif free and roll < 0.55:
            source.update(chance.choice(used), id=chance.choice(free), **some)
        elif roll < 0.88:
            source.update(chance.choice(used), **some)
        else:
            source.delete(chance.choice(used))
    return source


class Delivery:
    """Each lane's first deliveries are in order. Any earlier record may come again at any time."""

    def __init__(self, source, db, chance):
        self.source, self.db, self.chance = source, db, chance
        self.lanes = defaultdict(list)
        for record in source.log:
            self.lanes[record.lane].append(record)
        self.next = dict.fromkeys(self.lanes, 0)

    async def run(self, step, owner, lanes):
        chance = self.chance
        while left := [lane for lane in lanes if self.next[lane] < len(self.lanes[lane])]:
            if chance.random() < 0.1:
                lane = chance.choice(lanes)
                self.next[lane] = chance.randint(0, self.next[lane])
            some, batch, at = chance.sample(left, chance.randint(1, len(left))), [], dict(self.next)
            for _ in range(chance.choice([1, 1, 3, 8, 30])):
                lane = chance.choice(some)
                if at[lane] and chance.random() < 0.15:
                    batch.append(chance.choice(self.lanes[lane][: at[lane]]))
                elif at[lane] < len(self.lanes[lane]):
                    batch.append(self.lanes[lane][at[lane]])
                    at[lane] += 1
            try:
                await step.run_batch([record.event(owner, released=chance.random() < 0.5) for record in batch])
            except (NotYet, Hold):
                continue
            self.next |= {lane: at[lane] for lane in lanes}
            if batch and chance.random() < 0.1:
                assert {repr(list(row)) for row in self.db.rows("id, name, body, notes")} <= self.source.past


async def deliver(source, db, steps, chance):
    delivery = Delivery(source, db, chance)
    lanes = chance.sample(list(delivery.lanes), len(delivery.lanes))
    async with asyncio.timeout(60), asyncio.TaskGroup() as workers:
        for number, step in enumerate(steps):
            workers.create_task(delivery.run(step, f"p{number}", lanes[number :: len(steps)]))


@pytest.mark.parametrize("seed", SEEDS)
async def test_the_mirror_ends_equal_and_can_be_built_again(db, seed):
    chance = random.Random(seed)
    source = history(chance)
    # With one worker, the whole run follows from the seed.
    steps = [await db.mirror(create_table=True, on_new_column="add") for _ in range(1 + seed % 2)]

    def check():

        with db.connect() as connection:
            cursor = connection.execute("SELECT * FROM items ORDER BY id")
            found = [dict(zip([c[0] for c in cursor.description], row, strict=True)) for row in cursor.fetchall()]
        assert [tuple(map(row.get, source.columns)) for row in found] == source.contents()

    await deliver(source, db, steps, chance)
    check()
    await deliver(source, db, steps, chance)
    check()
    db(chance.choice(["DELETE FROM items", "DELETE FROM items WHERE id < 3"]))
    await deliver(source, db, steps, chance)
    check()
