"""Take up a repair's events beside the live ones."""
