"""The program that starts a conversation's commands, and ends all that they started.

It runs in a fresh `python -I -S`, since forking a large, threaded host is slow and unsafe. It
imports little, since it forks for each command. The host sends it plans.

    host ── launcher ─┬─ an init (a subreaper, or PID 1), with a supervisor ── a command
                      └─ an init ── a job
"""
