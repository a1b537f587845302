"""Protobuf, read and written by a schema alone, with no generated class."""
