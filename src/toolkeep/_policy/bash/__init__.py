"""Finds the commands that a bash script would run."""
