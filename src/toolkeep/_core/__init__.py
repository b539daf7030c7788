"""Tools, calls, results, errors, events, schemas and arguments."""
