"""Avro's binary encoding, with every logical type exact."""
