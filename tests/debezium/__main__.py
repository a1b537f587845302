"""Run real Debezium on real databases, and check that semel's mirror ends equal to the source."""

import argparse
import shutil
import tempfile
from pathlib import Path

from tests.debezium import mysql_source, recording, stories
from tests.debezium.lab import laboratory
from tests.debezium.proof import prove
from tests.support.workers import Workers

_RECORDED = {"postgres": stories.postgres, "settings": stories.settings, "mysql": stories.mysql}
_RECORDED_SIZE = 14


def main():
    parser = argparse.ArgumentParser(prog="make debezium", description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--size", type=int, default=200, help="about how many transactions a stage has")
    parser.add_argument(
        "--record", nargs="+", choices=_RECORDED, help="write these recordings again, and prove nothing"
    )
    options = parser.parse_args()
    if "mysql" in (options.record or ()) and not mysql_source.is_installed():
        parser.error("recording MySQL needs mysqld and mysql, 8.4 or later, on the PATH.")

    directory = Path(tempfile.mkdtemp(prefix="semel-debezium-"))
    print(f"The logs are in {directory}, which stays if this fails.", flush=True)
    with laboratory(directory) as lab, Workers(directory) as workers:
        for name in options.record or ():
            stages = dict(_RECORDED[name](lab, options.seed, _RECORDED_SIZE))
            recording.save(name, recording.Recording(stages, lab.registry.memory.schemas))
            print(f"Recorded {name}.", flush=True)
        if not options.record:
            prove(lab, workers, stories.postgres(lab, options.seed, options.size))
    shutil.rmtree(directory)


if __name__ == "__main__":
    main()
