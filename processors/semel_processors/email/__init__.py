"""The email step."""
