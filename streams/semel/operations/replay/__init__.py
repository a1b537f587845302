"""Have a pipeline read its source again. `course` leads from a preview to the outcome; these names are the rewind."""

from semel.operations.replay.rewind import Advance, Replay, start_replay
from semel.operations.replay.spans import Span, Start, parse_start, plan

__all__ = ["Advance", "Replay", "Span", "Start", "parse_start", "plan", "start_replay"]
