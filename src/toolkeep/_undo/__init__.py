"""The history for undo: what each call changed in a workspace, kept outside it.

One SQLite database holds an index of the workspace as it was last seen, the content of its files,
and a list of changes. The workspace is compared with the index before and after each call, and
every difference is put down to the step that was running at the time, or to nobody.
"""
