"""Find an app: in a TOML file, or in a Python module."""

from semel.config.loading import load as load
