"""The step `sql_mirror`, which keeps a table equal to the one whose changes a topic has."""
