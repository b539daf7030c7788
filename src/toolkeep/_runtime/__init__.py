"""The one way through: wait, validate, decide, run, bound."""
