"""Test an app on the real engine, with no broker."""

from semel.testing.awaited import AsyncSimulation
from semel.testing.changes import change
from semel.testing.contract import StepContract
from semel.testing.events import SampleEvent, event
from semel.testing.letters import DeadLetter, Redriven
from semel.testing.points import Point
from semel.testing.records import Keyed
from semel.testing.report import Crash, CrashReport
from semel.testing.simulation import Simulation
from semel.testing.views import Call, Message, OpenEvent

__all__ = [
    "AsyncSimulation",
    "Call",
    "Crash",
    "CrashReport",
    "DeadLetter",
    "Keyed",
    "Message",
    "OpenEvent",
    "Point",
    "Redriven",
    "SampleEvent",
    "Simulation",
    "StepContract",
    "change",
    "event",
]
