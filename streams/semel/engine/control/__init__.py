"""Pauses, operators' commands, and workers' reports."""
