"""Runs commands in confinement."""
