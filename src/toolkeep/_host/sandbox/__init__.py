"""Confines commands with the kernel's namespaces, Landlock and seccomp."""
