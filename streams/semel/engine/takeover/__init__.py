"""What a partition's new owner does before it runs anything."""
