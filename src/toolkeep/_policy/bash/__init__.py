"""Finds the commands that a bash script would run.

The grammar is written out here because the rules need bash's own reading. General parsers are
made for highlighting: they end here-documents and words in other places than bash does, and
reject valid scripts. A test runs generated scripts in real bash and compares.
"""
