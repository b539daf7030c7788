"""The ways of confining a command: one module or folder for each."""
