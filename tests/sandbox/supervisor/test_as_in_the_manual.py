"""Corners in which the supervisor must do what the kernel would have done."""

import fcntl
import os
import signal
import threading

import pytest

from tests.sandbox.test_sandbox import run


def test_an_open_with_no_descriptor_to_spare_changes_nothing(python, ws):
    (ws / "old").write_text("kept")
    printed = python("""
        import resource
        resource.setrlimit(resource.RLIMIT_NOFILE, (3, 3))
        print(fails(os.open, "old", os.O_WRONLY | os.O_TRUNC), fails(os.open, "new", os.O_CREAT))
    """)
    assert printed == "EMFILE EMFILE"
    assert (ws / "old").read_text() == "kept" and not (ws / "new").exists()


def test_no_signal_makes_umask_fail(python):
    printed = python("""
        import signal
        signal.signal(signal.SIGALRM, lambda *_: None)
        signal.setitimer(signal.ITIMER_REAL, 0.0001, 0.0001)
        os.umask(0o027)
        masks = {os.umask(os.umask(0)) for _ in range(20000)}
        signal.setitimer(signal.ITIMER_REAL, 0)
        os.mkdir("d")
        print(masks, oct(os.stat("d").st_mode))
    """)
    assert printed == "{0} 0o40750"


def test_an_open_waits_for_a_lease_to_be_given_up(python, ws):
    (ws / "leased").touch()
    before = signal.signal(signal.SIGIO, signal.SIG_IGN)
    with (ws / "leased").open() as file:
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)

        def give_up_when_asked():
            while fcntl.fcntl(file, fcntl.F_GETLEASE) == fcntl.F_RDLCK:
                threading.Event().wait(0.01)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)

        threading.Thread(target=give_up_when_asked, daemon=True).start()
        printed = python('print(fails(os.open, "leased", os.O_WRONLY))')
    signal.signal(signal.SIGIO, before)
    assert printed == "None"


def test_a_device_can_be_touched(python):
    assert python('print(os.system("touch /dev/null"))') == "0"


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
def test_the_closing_of_another_users_file_is_noticed(level, make, ws, meanwhile):
    """No lease can be had on it. Until it is closed, what the command wrote counts as its own."""
    run(make(), "echo made > t.key")
    for path in (ws, ws / "t.key"):
        os.chown(path, 1234, 1234)
    command = "echo more >> t.key; touch x; cat turn; cat done; cat t.key"
    text = meanwhile(
        make("developer"), command, lambda: (ws / "t.key").write_text("CANARY"), as_job=True
    )
    assert "exit_code: 0" in text and "CANARY" not in text
