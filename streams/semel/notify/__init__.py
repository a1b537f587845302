"""Tell a person of events that need one."""
