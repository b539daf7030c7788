"""Workers, conversations and a user share two repositories, while processes are killed at random.

One worker at each level runs throughout, and is measured. Another is killed again and again, and
takes back what it was doing. TOOLKEEP_SOAK_MINUTES sets the length, which is 5 minutes by default.
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

from ..levels import available_levels
from ..measure import children_of, row, table
from .site import Site, new_key
from .user import User

PARTS = 6
PROMISES = ("lost", "misordered", "leaked", "failed")


class Soak:
    def __init__(self, folder, seconds, parts=PARTS):
        self.site, self.counts, self.disk = Site(Path(folder).resolve()), Counter(), []
        self._seconds, self._parts = seconds, parts
        self._chance, self._stop = random.Random(0), threading.Event()
        self._users = [User(self.site, root) for root in self.site.workspaces]
        self.site.canary.write_text(canary := new_key())
        self._canary = canary
        self.site.log("start")
        (self.site.folder / "tmp").mkdir()

    def run(self):
        levels = available_levels()
        steady = [self._worker(level, level, self._seconds / self._parts) for level in levels]
        with ThreadPoolExecutor() as pool:
            beside = [pool.submit(user.work, self._stop) for user in self._users]
            beside += [pool.submit(self._kill_workers, levels), pool.submit(self._kill, steady)]
            try:
                while any(worker.poll() is None for worker in steady):
                    self._measure_disk(len(steady))
                    time.sleep(0.5)
            finally:
                self._stop.set()
            for each in beside:
                each.result()
        self._measure_disk(len(steady))
        self._check([worker.returncode for worker in steady])

    def _worker(self, name, level, seconds):
        folder = self.site.folder
        arguments = map(str, (folder, name, level, seconds, self._parts))
        own = {"XDG_STATE_HOME": str(folder / "state"), "TMPDIR": str(folder / "tmp")}
        command = [sys.executable, "-m", f"{__name__}.worker", *arguments]
        return subprocess.Popen(command, cwd=Path(__file__).parents[2], env=os.environ | own)

    def _kill_workers(self, levels):
        while not self._stop.is_set():
            with self._worker("killed", self._chance.choice(levels), self._seconds) as worker:
                self._stop.wait(self._chance.uniform(8, 25))
                worker.kill()
            self.counts["workers killed"] += 1

    def _kill(self, workers):
        """A launcher, a supervisor, a command or one of the host's helpers."""
        while not self._stop.wait(self._chance.uniform(0, 6)):
            found = [pid for worker in workers for pid in children_of(worker.pid)]
            for pid in found:
                found += children_of(pid)
            with suppress(IndexError, ProcessLookupError):
                os.kill(self._chance.choice(found), signal.SIGKILL)
                self.counts["other processes killed"] += 1

    def _measure_disk(self, workers):
        """Once each worker has ended a part."""
        if len(self.site.logged("part")) // workers > len(self.disk):
            folders = [self.site.folder / "state", self.site.folder / "tmp"]
            sizes = subprocess.run(["du", "-skc", *folders], capture_output=True, text=True).stdout
            self.disk.append(int(sizes.split()[-2]) / 1024)

    def _check(self, exit_codes):
        site = self.site
        if any(exit_codes):
            site.fault("failed", f"the workers' exit codes are {exit_codes}")
        if site.canary.read_text() != self._canary:
            site.fault("lost", "the file outside")
        for user in self._users:
            user.check()
            made = {each["id"] for each in site.logged("commit") if each["root"] == str(user.root)}
            if lost := made - user.findable_commits():
                site.fault("lost", f"the agents' commits {lost}")
            self.counts.update({f"the user's {name}": n for name, n in user.counts.items()})
        for last in site.logged("part"):
            if last["part"] == self._parts - 1:
                self.counts.update(last["counts"])
        self.counts.update({kind: len(site.logged(kind)) for kind in ("commit", "recovery")})

    def report(self):
        parts = sorted(self.site.logged("part"), key=lambda each: each["worker"])
        names = [name[0].upper() + name[1:] for name in parts[0]["held"]]
        table("Worker", "Calls", *names, "Disk of all, MB")
        for each in parts:
            calls = f"{each['counts']['calls']:,}"
            row(each["worker"], calls, *each["held"].values(), self.disk[each["part"]])
        faults = self.site.logged("fault")
        table(*map(str.capitalize, PROMISES))
        row(*(sum(each["promise"] == promise for each in faults) for promise in PROMISES))
        print(f"\n{dict(self.counts)}", *(each["detail"] for each in faults[:3]), sep="\n\n")


def main():
    with tempfile.TemporaryDirectory() as folder:
        soak = Soak(folder, 60 * float(os.environ.get("TOOLKEEP_SOAK_MINUTES", 5)))
        soak.run()
        soak.report()
