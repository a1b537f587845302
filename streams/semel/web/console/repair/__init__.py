"""Reruns, dead letters and the list of repairs, for the console's pages."""
