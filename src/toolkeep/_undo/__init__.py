"""The history for undo: what each call changed in a workspace, kept outside it.

A call that changes something is a step. Before each change, what it would destroy is saved in the
step's folder, and a line is added to the step's journal. One SQLite file lists the steps.
"""
