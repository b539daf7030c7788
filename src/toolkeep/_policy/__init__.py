"""Pure decisions on paths, hosts and commands, and the masking of credentials."""
