"""What semel's own clients have in common with steps, which get it from `semel.steps`."""
