"""The person who works in a project beside the agents, and checks that their work stays."""

import itertools
import random
import subprocess
import time
from collections import Counter
from contextlib import suppress

import psutil

from .site import new_key

STALE_LOCK_SECONDS = 20


class User:
    def __init__(self, site, root):
        self.site, self.root, self.counts = site, root, Counter()
        self._chance, self._written = random.Random(root.name), {}
        for name in ("mine", "agents"):
            (root / name).mkdir(parents=True)
        (root / ".gitignore").write_text(".env*\n*.log\ndata/\n")
        self._rotate_key()
        self.git("init", "-qb", "main")
        self.git("config", "user.name", "User")
        self.git("config", "user.email", "user@example.com")
        self.git("config", "gc.auto", "0")
        self.git("add", ".gitignore")
        self.git("commit", "-qm", "Start")
        self._commit = self.git("rev-parse", "HEAD").stdout.strip()

    def git(self, *arguments):
        return subprocess.run(["git", *arguments], cwd=self.root, capture_output=True, text=True)

    def work(self, stop):
        for number in itertools.count():
            self._save(number)
            if number % 20 == 0:
                self._rotate_key()
            if number % 50 == 0:
                self._remove_stale_locks()
                self._make_commit(number)
            if number % 1000 == 999:
                self.git("gc", "-q")
            if stop.wait(0.1):
                return

    def check(self):
        for path in self._written:
            self._check_file(path)
        self._check_branch()
        if (checked := self.git("fsck", "--no-dangling")).returncode:
            self.site.fault("lost", f"git fsck: {checked.stdout}{checked.stderr}")

    def findable_commits(self):
        listed = self.git("rev-list", "--all", "--reflog").stdout
        return set((listed + self.git("rev-list", "--walk-reflogs", "KEPT_HEAD").stdout).split())

    def _save(self, number):
        """Among their own files, or in the folder that an agent works in."""
        folders = [self.root / "mine", *sorted((self.root / "agents").iterdir())]
        path = self._chance.choice(folders) / f"theirs-{number % 3}"
        self._check_file(path)
        self._write(path, text := f"{number}\n")
        self._written[path] = text
        self.counts["saves"] += 1

    def _write(self, path, text):
        """In either way that editors do."""
        if self._chance.random() < 0.5:
            path.write_text(text)
        else:
            (temporary := path.with_name(f"{path.name}.tmp")).write_text(text)
            temporary.replace(path)

    def _check_file(self, path):
        if path in self._written and (not path.exists() or path.read_text() != self._written[path]):
            self.site.fault("lost", f"the user's {path}")

    def _rotate_key(self):
        self._check_file(path := self.root / ".env")
        self._write(path, text := f"RATE=0.2\nSTRIPE_KEY={(key := new_key())}\n")
        self._written[path] = text
        (self.root / "app.log").write_text(f"connected with {key}\n")
        self.counts["keys"] += 1

    def _make_commit(self, number):
        self._check_branch()
        self.git("add", "mine")
        made = self.git("-c", "core.abbrev=no", "commit", "-m", str(number), "--", "mine")
        if made.returncode == 0:  # otherwise an agent's git had the lock
            self._commit = made.stdout.split("]")[0].split()[-1]
            self.counts["commits"] += 1

    def _check_branch(self):
        if self.git("merge-base", "--is-ancestor", self._commit, "main").returncode:
            self.site.fault("lost", f"the user's commit {self._commit} in {self.root}")
            self._commit = "main"

    def _remove_stale_locks(self):
        """Git leaves its lock when it is killed, as it does without a sandbox. Two gits would
        write over each other if the lock of a slow one were removed."""
        stale_before = min([time.time() - STALE_LOCK_SECONDS, *_starts_of_running_gits()])
        for pattern in ("*.lock", "refs/**/*.lock", "logs/**/*.lock"):
            for lock in (self.root / ".git").glob(pattern):
                with suppress(FileNotFoundError):
                    if lock.stat().st_ctime < stale_before:
                        lock.unlink()
                        self.counts["stale locks"] += 1


def _starts_of_running_gits():
    """Each a little early, since the machine's boot time is known only to the second."""
    for process in psutil.process_iter(["name", "status", "create_time"]):
        if process.info["name"] == "git" and process.info["status"] != psutil.STATUS_ZOMBIE:
            yield process.info["create_time"] - 2
