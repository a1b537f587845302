"""Real servers, real processes and ways to wait for them: what the tests and benchmarks share."""
