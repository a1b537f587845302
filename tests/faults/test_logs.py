"""What a real worker logs of failing events, without -v."""

import json
import os


def ship(event):
    raise ValueError(f"refused with {os.environ['TOKEN']}, request {event.value['id']}")


def test_one_line_has_the_traceback_and_another_counts_the_rest(rig):
    rig.options["hash_keys"] = "${TOKEN}"
    step = {"name": "ship", "type": "python", "function": f"{__name__}:ship", "kind": "idempotent", "attempts": 1}
    rig.pipeline("orders", step, partitions=2)
    rig.send_ids("orders", range(200))
    token = "a-secret-of-some-length"
    worker = rig.start("--log-format", "json", env={"TOKEN": token})
    rig.until_audited("failed", orders=200)
    rig.stop(worker)
    first, *counts = [line for line in map(json.loads, worker.log.splitlines()) if "outcome" in line]
    assert {"level": "error", "pipeline": "orders", "step": "ship", "outcome": "failed"}.items() <= first.items()
    assert first["source"]["topic"] == rig.topic("orders") and "refused with ***" in first["error"]
    assert first["traceback"].splitlines()[1].endswith("in ship") and token not in worker.log
    assert sum(line["repeats"] for line in counts) == 199 and len(counts) <= 2
