"""Kafka with TLS, logins, ACLs and several brokers."""
