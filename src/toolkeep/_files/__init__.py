"""Reading, editing, listing and searching files."""
