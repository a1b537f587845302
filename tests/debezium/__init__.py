"""Real Debezium on real databases: `make debezium` runs it, and `make test` replays what it sent."""
