"""Remove erased content: from a partition at once, and from the brokers' files once Kafka lets it go."""
