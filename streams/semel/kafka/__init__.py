"""Faust and aiokafka. Every use of their internals is in this package."""
