"""The guarded HTTP client, the pages that it fetches, and the commands' proxy."""
