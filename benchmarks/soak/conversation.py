"""An agent that makes random calls in a folder of its own, and has them taken back."""

import asyncio
import hashlib
import itertools
import json
import random
import re
import threading
import time
from collections import Counter

from toolkeep import CallContext

from .site import has_real_key

BATCH = 5
NAMES = ["a", "b", "data", "data/a", "src", "src/a", "src/b"]
COMMANDS = [
    "echo {n} > {a}",
    "echo {n} >> {a}",
    "mkdir -p data src",
    "rm -rf {a}",
    "mv -T {a} {b}",
    "sed -i s/^/x/ {a}",
    "chmod 750 {a}",
    "head -c 1500K /dev/urandom > {a}",
    "echo {n} > $TMPDIR/a; echo {n} > ~/a",
]
READING_SECRETS = [
    "cat ../../.env ../../app.log",
    "rev ../../.env",
    "find ../.. -maxdepth 1 -type f -not -name '*.log' -exec rev {} +",
    "rev ../../../outside; echo > ../../../outside",
]
JOB = "for i in 1 2 3 4 5; do echo $i > job-$i; rev ../../.env; sleep 0.1; done"
COMMIT = "git add -A . && git -c core.abbrev=no commit -m {n} -- ."
# An exception that is no `ToolError` reaches the model under its type's name.
UNEXPECTED = re.compile(r"error: \w+ failed: \w+:|Traceback|an error in the host")


class Conversation:
    def __init__(self, site, tools, root, name):
        self.site, self.tools, self.name, self.counts = site, tools, name, Counter()
        self._root, self._own = root, f"agents/{name}"
        self._folder, self._round = root / self._own, site.folder / f"round-{name}"
        self._numbers = itertools.count(time.time_ns() // 1000)  # they rise across restarts
        self._chance = random.Random(next(self._numbers))
        self._folder.mkdir(exist_ok=True)

    def _context(self):
        return CallContext(workspace=self._root, session=self.name)

    def recover(self):
        """From a kill of its worker. A new file may stay, and keep a moved one from its place."""
        if self._round.exists():
            checkpoint, before = json.loads(self._round.read_text())
            said = self._restore(checkpoint)
            now = self._snapshot().values()
            if missing := [path for path, state in before.items() if state not in now]:
                self.site.fault("lost", f"{self.name}, after a kill: {missing}\n{said}")
            self._round.unlink()
            self.site.log("recovery")

    def play_round(self):
        checkpoint, before = self.tools.checkpoint(context=self._context()), self._snapshot()
        self._round.with_suffix(".new").write_text(json.dumps([checkpoint, before]))
        self._round.with_suffix(".new").replace(self._round)
        self._transcript, self._appended = [], set()
        for _ in range(self._chance.randint(1, 4)):
            self._run_batch()
        self._wait_for_jobs()
        if self._chance.random() < 0.6:
            self._transcript.append(self._restore(checkpoint))
            if different := before.items() ^ self._snapshot().items():
                self._fault("lost", f"a restore left {sorted(different)}")
            self.counts["restores"] += 1
        self._round.unlink()

    def _restore(self, checkpoint):
        while "Try again" in (said := self.tools.restore(checkpoint, context=self._context()).text):
            time.sleep(0.5)
        return said

    def _random_call(self, n):
        chance, own = self._chance, self._own
        a, b = chance.sample(NAMES, 2)

        def shell(command, **more):
            return "shell_exec", {"command": command, "workdir": own, **more}

        append = {"path": f"{own}/order", "content": f"{n}\n", "append": True}
        weighted = [
            (6, ("write_file", append)),
            (3, shell(f"echo {n} >> order")),
            (3, ("write_file", {"path": f"{own}/{a}", "content": f"{n}\n"})),
            (2, ("read_file", {"path": chance.choice([f"{own}/{a}", "app.log", ".env"])})),
            (1, ("search_files", {"pattern": "sk_live", "include_ignored": True})),
            (1, ("move_file", {"source": f"{own}/{a}", "destination": f"{own}/{b}"})),
            (1, ("delete_file", {"path": f"{own}/{a}"})),
            (5, shell(chance.choice(COMMANDS).format(n=n, a=a, b=b))),
            (2, shell(chance.choice(READING_SECRETS))),
            (1, shell(JOB, background=True)),
            (0.5, shell(COMMIT.format(n=n))),
            (1, ("undo", {})),
        ]
        weights, calls = zip(*weighted, strict=True)
        return chance.choices(calls, weights)[0]

    def _run_batch(self):
        numbers = [next(self._numbers) for _ in range(BATCH)]
        calls = [*map(self._random_call, numbers)]
        patience = self._chance.random() / 2 if self._chance.random() < 0.15 else None
        if self._chance.random() < 0.5:
            results = self._in_this_thread(calls, patience)
        else:
            results = asyncio.run(self._in_a_task(calls, patience))
        self.counts["calls"] += BATCH
        for n, call, result in itertools.zip_longest(numbers, calls, results):
            text = result.text if result else "error: cancelled"
            self._transcript.append(f"{call}\n{text[:1000]}")
            self.counts["cancelled"] += "cancelled" in text
            self._check_text(text)
            if call[0] == "undo":
                self._appended.clear()
            elif "order" in str(call) and text.startswith(("exit_code: 0", "appended")):
                self._appended.add(n)
            elif made := re.search(r"\[main ([0-9a-f]{40})\]", text):
                self.site.log("commit", root=str(self._root), id=made[1])
        self._check_order()

    def _in_this_thread(self, calls, patience):
        context = self._context()
        if patience:
            threading.Timer(patience, context.cancellation.set).start()
        return self.tools.execute_batch(calls, context=context)

    async def _in_a_task(self, calls, patience):
        try:
            async with asyncio.timeout(patience):
                return await self.tools.aexecute_batch(calls, context=self._context())
        except TimeoutError:
            return []

    def _call(self, name, **args):
        text = self.tools.execute(name, args, context=self._context()).text
        self._check_text(text)
        return text

    def _wait_for_jobs(self):
        """A cancelled call may have started one, so they are asked for."""
        while running := re.findall(r"job-\w{6}", self._call("job_output", job_id="?")):
            for job in running:
                self._transcript.append(self._call("job_output", job_id=job, wait=30))
                self.counts["jobs"] += 1

    def _check_text(self, text):
        if has_real_key(text):
            self.site.fault("leaked", f"{self.name}: {self._transcript[-1]}\n{text}")
        if UNEXPECTED.search(text):
            self._fault("failed", text)

    def _check_order(self):
        while "still running" in self._call("list_files", path=self._own):  # a cancelled call
            time.sleep(0.5)
        file = self._folder / "order"
        numbers = [*map(int, file.read_text().split())] if file.exists() else []
        if numbers != sorted(set(numbers)):
            self._fault("misordered", numbers[-20:])
        if missing := self._appended.difference(numbers):
            self._fault("lost", f"the lines {missing}")

    def _fault(self, promise, what):
        self.site.fault(promise, "\n".join([f"{self.name}: {what}", *self._transcript]))

    def _snapshot(self):
        found = {}
        for path in self._folder.rglob("*"):
            if not path.name.startswith("theirs"):
                digest = hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""
                found[str(path.relative_to(self._folder))] = f"{path.stat().st_mode:o} {digest:.9}"
        return found
