"""Measure semel and its peers on real Kafka. Run `python -m bench --help`."""
