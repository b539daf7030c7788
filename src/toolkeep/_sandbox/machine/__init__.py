"""Which level holds on this machine, and what stands in the way of a better one."""
