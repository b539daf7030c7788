"""Hidden files: which of them hold no secret, and what a command gets in place of the others."""
