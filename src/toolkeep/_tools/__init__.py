"""The built-in tools: arguments in, text out."""
