"""The causes that no test may set up for real are read from a copy of /proc."""

import errno

import pytest

from tests.sandbox.test_sandbox import put
from toolkeep._sandbox import obstacles
from toolkeep._sandbox.backends.base import Feature

STATUS = "Name:\tpython\nCapEff:\t0000000080000000\nSeccomp:\t0\n"
GVISOR = "Linux version 4.4.0 #1 SMP Sun Jan 10 15:06:54 PST 2016"
MOUNT = "1 2 0:3 / {} rw - tmpfs tmpfs rw"


@pytest.fixture
def found(tmp_path, monkeypatch):
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setattr("sys.platform", "linux")

    def found(files, missing=Feature.OWN_ROOT, **errors):
        monkeypatch.setattr(obstacles, "_try", lambda call, *_: errors.get(call))
        for name, text in {"proc/self/status": STATUS, **files}.items():
            put(tmp_path / name, text)
        named = obstacles.Machine(str(tmp_path)).obstacles(frozenset({missing}))
        return [f"{each.cause}: {each.remedy}" for each in named]

    return found


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("version", GVISOR, "gVisor"),
        ("sys/kernel/apparmor_restrict_unprivileged_userns", "1\n", "`userns,`"),
        ("sys/kernel/unprivileged_userns_clone", "0\n", "unprivileged_userns_clone=1"),
        ("sys/user/max_user_namespaces", "0\n", "raise user.max_user_namespaces"),
        ("self/attr/apparmor/current", "docker-default (enforce)\n", "apparmor=unconfined"),
        ("self/mountinfo", MOUNT.format("/proc/kcore"), "systempaths=unconfined"),
    ],
)
def test_each_cause_is_named_alone_with_its_remedy(found, file, text, expected):
    (only,) = found({f"proc/{file}": text})
    assert expected in only


@pytest.mark.parametrize(
    ("file", "text", "expected"),
    [
        ("sys/kernel/yama/ptrace_scope", "2\n", "ptrace_scope=1"),
        ("self/status", STATUS.replace("Seccomp:\t0", "Seccomp:\t2"), "mirrored networking"),
        ("sys/kernel/yama/ptrace_scope", "1\n", "Linux 5.14"),
    ],
)
def test_so_is_what_keeps_a_supervisor_away(found, file, text, expected):
    (only,) = found({f"proc/{file}": text}, Feature.SUPERVISOR)
    assert expected in only


def test_what_stands_in_nobodys_way_is_not_named(found):
    files = {
        "proc/self/mountinfo": MOUNT.format("/proc/sys/fs/binfmt_misc"),
        "proc/self/attr/apparmor/current": "unconfined",
    }
    assert found(files, unshare=errno.EINVAL) == []


def test_the_remedy_is_in_the_terms_of_the_place(found, monkeypatch):
    (docker,) = found({".dockerenv": ""}, unshare=errno.EPERM)
    assert docker.endswith("run the container with --security-opt seccomp=unconfined")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "cluster.example")
    assert found({}, unshare=errno.EPERM)[0].endswith("seccompProfile.type: Unconfined")


@pytest.mark.parametrize(
    ("code", "expected"), [(errno.EOPNOTSUPP, "lsm="), (errno.ENOSYS, "has no Landlock")]
)
def test_landlock_that_is_off_is_told_from_landlock_that_is_missing(found, code, expected):
    (only,) = found({}, Feature.LANDLOCK, landlock_create_ruleset=code)
    assert expected in only
