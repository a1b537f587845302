"""Decide which events are new, which may run next, and which stay in memory."""
