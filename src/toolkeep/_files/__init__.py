"""Resolves, reads, writes, edits, walks and searches a workspace's files."""
