"""This package lets you start the program with `python -m harmonyrun`. It has no Python API."""
