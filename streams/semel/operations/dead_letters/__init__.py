"""List dead letters, show one, and redrive or dismiss them."""
