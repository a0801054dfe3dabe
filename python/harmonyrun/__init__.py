"""The `harmonyrun` program, for `python -m harmonyrun`. There is no Python API."""
