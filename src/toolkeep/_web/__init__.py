"""The guarded HTTP client, and the pages that it fetches."""
