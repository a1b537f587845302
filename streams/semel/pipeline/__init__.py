"""What a user declares: a pipeline, its steps and their options, and the contracts for steps and sources."""
