"""Work on a ledger in a worker's place, with no step called."""
