"""Puts secrets into requests to the hosts that they are bound to, and takes them out of replies."""
