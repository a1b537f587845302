"""Turn records into keyed events, a batch at a time."""
