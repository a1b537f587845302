"""Turn what is staged into Kafka transactions."""
