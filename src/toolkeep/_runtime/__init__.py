"""The one way through: look up, validate, wait, decide, run, bound."""
