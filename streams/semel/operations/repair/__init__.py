"""Prepare a rerun, a bounded replay or a redrive, hand it to the workers, and follow it."""
