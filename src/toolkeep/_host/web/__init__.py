"""HTTP behind the address rules, and the way from a response to readable text."""
