"""What an operator does, apart from how it is asked for and shown."""
