"""The steps that write to SQLite and PostgreSQL."""
