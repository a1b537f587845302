"""What semel serves over HTTP."""
