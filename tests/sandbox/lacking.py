"""`python lacking.py FEATURES PROGRAM...` runs a program on a kernel that seems to lack them.

A seccomp filter gives the errors that such a kernel would.
"""

import errno
import os
import sys

from toolkeep._sandbox.backends import syscalls
from toolkeep._sandbox.backends.seccomp import ALLOW, assemble, fail, if_set, when
from toolkeep._sandbox.launcher.kernel import Kernel
from toolkeep._sandbox.launcher.lockdown import NEW_LISTENER, WAIT_KILLABLY, filter_calls

INVALID = fail(errno.EINVAL)
NEW_USER, SET_NO_NEW_PRIVS, SET_CHILD_SUBREAPER = 1 << 28, 38, 36
NETLINK, SOCK_DIAG, NOTIF_SET_FLAGS, SIZE_WITH_SCOPES = 16, 4, 0x40082104, 24
RULES = {
    "landlock": {"landlock_create_ruleset": fail(errno.ENOSYS)},
    "scopes": {"landlock_create_ruleset": when(1, [SIZE_WITH_SCOPES], INVALID, ALLOW)},
    "killable": {
        "seccomp": if_set(1, WAIT_KILLABLY, INVALID, ALLOW),
        "ioctl": when(1, [NOTIF_SET_FLAGS], INVALID, ALLOW),  # which came later still
    },
    "namespaces": {"unshare": if_set(0, NEW_USER, fail(errno.EPERM), ALLOW)},
    "subreaper": {"prctl": when(0, [SET_CHILD_SUBREAPER], INVALID, ALLOW)},
    "inet_diag": {
        "socket": when(
            0, [NETLINK], when(2, [SOCK_DIAG], fail(errno.EPROTONOSUPPORT), ALLOW), ALLOW
        )
    },
    "listener": {},  # it is taken
}

if __name__ == "__main__":
    machine = os.uname().machine
    kernel = Kernel(syscalls.numbers(machine))
    kernel("prctl", SET_NO_NEW_PRIVS, 1)
    for feature in sys.argv[1].split():
        program = assemble(machine, RULES[feature])
        if listener := filter_calls(kernel, program, NEW_LISTENER * (feature == "listener")):
            os.set_inheritable(listener, True)
    os.execv(sys.argv[2], sys.argv[2:])
