"""How records are read and written: JSON, text, Avro, Protobuf, a schema registry, and Debezium's envelope."""
