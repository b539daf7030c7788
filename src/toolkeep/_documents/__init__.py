"""PDF, Word, Excel and PowerPoint files as text.

`reading` runs in the host. The other modules run in a capped child, and import their libraries
only when they are called.
"""
