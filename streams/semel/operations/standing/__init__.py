"""How open events stand: what each waits for, what can be decided about it, and how far behind its pipeline is."""
