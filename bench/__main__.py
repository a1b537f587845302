"""The benchmarks' command line."""

import argparse
import signal
import sys
from pathlib import Path

from bench import chart
from bench.lab import CACHE, ROOT, Failed, Lab
from bench.results import Results
from bench.scenarios import (
    backlog,
    formats,
    growth,
    idle,
    latency,
    partitions,
    pipelines,
    rebalance,
    recovery,
    repartition,
    replicas,
    rerun,
    search,
    slow,
    takeover,
    throughput,
    tracing,
    waits,
    workers,
)

SCENARIOS = {
    module.__name__.rpartition(".")[2]: module
    for module in (
        *(throughput, pipelines, formats, tracing, slow, latency, idle),
        *(takeover, growth, backlog, partitions, recovery, waits, rerun, search),
        *(workers, rebalance, repartition, replicas),
    )
}


def main() -> None:
    options = _options()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the scratch directory is removed
    # A trial at another size must not replace the figures that the manual quotes.
    results = Results((ROOT / "bench" if options.scale == 1 else CACHE) / "results.json", options.scale)
    failures = []
    if chosen := [name for name in options.scenarios if name != "chart"]:
        with Lab(results, options.scale, options.only) as lab:
            for name in chosen:
                scenario = SCENARIOS[name]
                if not any(map(lab.wants, scenario.CONTENDERS)):
                    continue
                results.begin(name, scenario.__doc__.splitlines()[0], scenario.RATIOS)
                lab.runs = options.runs or scenario.RUNS
                try:
                    scenario.run(lab)
                except Failed as failure:
                    failures.append(name)
                    print(f"FAILED: {failure}", file=sys.stderr)
                results.summarise()
    if "chart" in options.scenarios:
        target = (ROOT / "docs" if options.scale == 1 else CACHE) / "throughput.svg"
        _draw(results, target)
    if failures:
        sys.exit(f"Failed: {', '.join(failures)}.")


def _draw(results: Results, target: Path) -> None:
    if "throughput" not in results.saved:
        sys.exit(f"{results.path} has no throughput figures. Run `python -m bench throughput` first.")
    target.write_text(chart.draw(results.saved["throughput"]))
    print(f"Drew {target}.")


def _options() -> argparse.Namespace:
    listing = [f"{n:11} {s.__doc__.splitlines()[0]}\n{'':14}{', '.join(s.CONTENDERS)}" for n, s in SCENARIOS.items()]
    parser = argparse.ArgumentParser(
        prog="python -m bench",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        epilog="\n".join(["scenarios and their contenders:", *listing, "chart       Draw docs/throughput.svg."]),
    )
    add = parser.add_argument
    add("scenarios", nargs="*", metavar="SCENARIO", default=list(SCENARIOS), help="default: all but chart")
    add("--runs", type=int, help="default: 3, and 5 for growth")
    add("--scale", type=float, default=1, help="multiplies every size; unless it is 1, output goes to bench/.cache")
    add("--only", action="append", default=[], metavar="CONTENDER", help="may be given several times")
    options = parser.parse_args()
    for name in set(options.scenarios) - {*SCENARIOS, "chart"}:
        parser.error(f'there is no scenario "{name}". Choose from: {", ".join(SCENARIOS)}, chart.')
    known = [each for name in options.scenarios if name in SCENARIOS for each in SCENARIOS[name].CONTENDERS]
    for name in set(options.only) - set(known):
        parser.error(f'there is no contender "{name}". Choose from: {", ".join(known)}.')
    if options.scale <= 0 or (options.runs is not None and options.runs < 1):
        parser.error("--scale and --runs should be above 0.")
    return options


if __name__ == "__main__":
    main()
