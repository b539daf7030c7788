"""Paths by descriptor, atomic writes and locks."""
