"""The part of a command's init that makes the command's system calls for it.

Seccomp hands over each call that would change a file, and at level guarded each open and each
connection too. The supervisor resolves the path, announces the change to the host, and makes the
call itself. It never lets a judged call continue, since the kernel would read the arguments again,
and by then another thread could have changed them.

These modules run in the launcher, so they import little, and only from the standard library.
"""
