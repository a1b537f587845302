"""The HTTP steps."""
