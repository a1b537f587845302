"""Print the state diagram of docs/architecture.md from the engine's tables: `python -m tests.docs.diagram`."""

from collections import defaultdict

from semel.engine.state import TRANSITIONS


def diagram():
    arrows = defaultdict(list)
    for before, inputs in TRANSITIONS.items():
        for input, after in inputs.items():
            arrows[before, after].append(input.name)
    lines = [f"    {before} --> {after}: {', '.join(inputs)}" for (before, after), inputs in arrows.items()]
    return "\n".join(["```mermaid", "stateDiagram-v2", "    [*] --> received", *lines, "```"])


if __name__ == "__main__":
    print(diagram())
