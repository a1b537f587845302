"""Runs pipelines on any `Log`: takeover, routing, lanes, calls and commits."""
