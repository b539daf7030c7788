"""Finds what in a workspace must be hidden or protected, and checks it after each command."""
