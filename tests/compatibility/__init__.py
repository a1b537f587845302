"""What this release wrote and offered, which every later one must still read and offer."""
