"""Kafka gives a static member that comes back its former assignment, with no rebalance."""

import pytest


@pytest.mark.long
@pytest.mark.parametrize("partitions", [1, 2], ids=["one has none of it", "both have some"])
def test_static_members_that_come_back_with_other_pipelines_run_those(rig, partitions):
    def restart(*names):
        for name in names:
            if name in running:
                rig.stop(running[name])
            rig.options["instance"] = name
            worker = running[name] = rig.start(disk=name, session="5m")
            rig.until(lambda worker=worker: "runs partitions" in worker.log)

    def check(pipeline, ids):
        rig.send_ids(pipeline, ids)
        rig.until(lambda: all(rig.effects(pipeline)[str(id)] == 1 for id in ids))

    running = {}
    rig.pipeline("kept", partitions=2)
    restart("a", "b")
    check("kept", range(10))
    rig.pipeline("added", partitions=partitions)
    restart("a", "b")
    check("added", range(10))
    del rig.pipelines["added"]
    restart("b", "a")
    check("kept", range(10, 20))
    rig.stop(*running.values())
