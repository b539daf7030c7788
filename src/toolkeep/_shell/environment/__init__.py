"""What a command is given: folders, variables, toolchains and a home."""
