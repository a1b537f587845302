"""A schema registry with Confluent's API, and records that name their schema in it."""
