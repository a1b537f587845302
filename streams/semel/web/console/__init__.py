"""The console: the command line's operations, as pages for the person on call."""
