"""A command's life: its environment, its guards, jobs, limits, output and notes."""
