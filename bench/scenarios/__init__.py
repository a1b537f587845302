"""One file for each question. Each has `run(lab)`, and names its `CONTENDERS`, `RATIOS` and default `RUNS`."""
