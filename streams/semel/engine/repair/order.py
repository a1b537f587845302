"""Which of two events of a lane is the later, where one of them did not run in its turn."""

from semel.engine.decode.splitting import item_number
from semel.ledger.repairs import Item


def came_before(one: Item, other: Item) -> bool:
    if one.source[:2] == other.source[:2]:
        return in_source(one) < in_source(other)
    return one.timestamp < other.timestamp


def in_source(item: Item) -> tuple[int, int]:
    return item.source.offset, item_number(item.record)
