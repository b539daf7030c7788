"""Git for commands: the user's settings, and writes that can't be turned on the user."""
