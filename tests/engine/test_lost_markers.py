"""Kafka acknowledges a commit and loses it, as 4.3 can while its last replica shuts down."""

import pytest

from semel.testing.log import _Writer
from tests.engine.rig import order, receiver, simulate, step


@pytest.mark.parametrize("holding", [b'"claims":{"mail"', b'"run"'], ids=["a claim", "the owner record"])
def test_nothing_is_built_on_a_commit_that_does_not_show(holding, monkeypatch):
    commit, lost = _Writer.commit, []

    async def losing_one(self, records, group, offsets):
        records = {place: list(each) for place, each in records.items()}
        if not lost and any(holding in (value or b"") for each in records.values() for _, value, _ in each):
            lost.append(records)
            return {place: self._log._partition(place).end + len(each) for place, each in records.items()}
        return await commit(self, records, group, offsets)

    monkeypatch.setattr(_Writer, "commit", losing_one)
    mail = receiver()
    with simulate(step("mail", mail, kind="unsafe")) as sim:
        sim.send(order("o1"))
        sim.crash("after_effect", "mail", keep_disk=False)
        sim.run()
        assert (len(lost), mail.calls, sim.status("o1")) == (1, ["o1"], "in_doubt")
