"""Erase the content of some lanes or keys from all that semel stores."""
