"""Faults that similar systems have had, tried on real Kafka with real worker processes."""
