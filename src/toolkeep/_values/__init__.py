"""Plain values that every other part shares."""
