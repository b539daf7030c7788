"""A running command: its output, limits, network and result, and the jobs that outlast a call."""
