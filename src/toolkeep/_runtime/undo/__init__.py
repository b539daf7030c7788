"""Undo as calls and programs meet it. The history itself is in `_undo`."""
