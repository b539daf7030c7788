"""The ways of confining a command. Each turns a spec into a plan for the launcher."""
