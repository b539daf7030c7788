"""Mixed calls from many conversations at once: nothing out of order, stuck or piling up.

Three things are kept by design. Each conversation remembers its last ended jobs, so those tables
are filled before the run. A listing of each folder is cached, so the workspaces' folders are
counted: git adds some with each commit. And the undo history grows until it has `max_bytes`, which
only the soak reaches.
"""

import asyncio
import gc
import os
import random
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from toolkeep import CallContext, Tier, ToolError, tool, workspace_tools
from toolkeep._shell.jobs import MAX_JOBS, Job
from toolkeep.memory import SqliteMemory

from .measure import held_at_rest, row, table

CONVERSATIONS = 32
BATCH = 5
WEIGHTS = {"mark": 30, "look": 25, "later": 10, "write_file": 10, "read_file": 10, "fail": 6}
WEIGHTS |= {"list_files": 2, "search_files": 2, "memory_search": 2, "memory_save": 0.5}
WEIGHTS |= {"nothing": 1, "stuck": 1, "shell_exec": 0.3, "undo": 0.3}
WEIGHTS |= {"job": 0.15, "git": 0.1, "proxy": 0.1}


class Page(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(204)
        self.end_headers()

    def log_message(self, *_):
        pass


class Run:
    """Each call has a number. Within a conversation, effects must come in rising order."""

    def __init__(self, folder):
        self.folder, self.counts, self.wrong = Path(folder), Counter(), []
        self.last, self.next = Counter(), Counter()
        self.store = SqliteMemory(self.folder / "memory.db")
        for user in map(str, range(CONVERSATIONS)):
            subprocess.run(["git", "init", "-q", self.folder / user], check=True)
        self.site = ThreadingHTTPServer(("127.0.0.2", 0), Page)
        threading.Thread(target=self.site.serve_forever, args=[0.05], daemon=True).start()
        self.ran = Counter()  # the commands of each kind that succeeded
        hosts = {"allow_hosts": ["127.0.0.2"], "allow_private": ["127.0.0.2"]}
        self.tools = workspace_tools(
            lambda context: self.folder / context.user,
            preset="developer",
            config={"tools": {"shell": hosts, "undo": {"path": self.folder / "history"}}},
            memory=self.store,
            approve=lambda request: True,
            on_event=lambda event: None,
        )
        for made in self._own_tools():
            self.tools.register(made)

    def _own_tools(self):
        def effect(n, context, writes=True):
            if self.last[context.user] > n:
                self.wrong.append((context.user, n))
            self.last[context.user] = n if writes else self.last[context.user]

        @tool
        def mark(n: int, context: CallContext):
            """Take effect."""
            effect(n, context)

        @tool
        async def later(n: int, context: CallContext):
            """Take effect after an await."""
            await asyncio.sleep(0)
            effect(n, context)

        @tool(timeout=0.01)
        def stuck(n: int, context: CallContext):
            """Take effect after the deadline."""
            time.sleep(0.03)
            effect(n, context)

        @tool(tier=Tier.READ_ONLY)
        def look(n: int, context: CallContext):
            """Say which effect came last."""
            return self.last[context.user]

        @tool
        def fail(n: int):
            """Fail."""
            raise (ToolError("no"), SystemExit(), KeyError())[n % 3]

        return mark, later, stuck, look, fail

    def _batch(self, user, rng):
        calls = []
        for name in rng.choices([*WEIGHTS], [*WEIGHTS.values()], k=BATCH):
            n = self.next[user] = self.next[user] + 1
            args = {
                "write_file": {"path": "log", "content": f"{n}\n", "append": True},
                "read_file": {"path": "log", "limit": 5},
                "list_files": {},
                "search_files": {"pattern": f"^{n}$"},
                "memory_save": {"content": f"fact {n % 10}"},
                "memory_search": {"query": "fact"},
                "shell_exec": {"command": f"echo {n} >> log; mktemp; rm $TMPDIR/tmp.*"},
                "undo": {},
            }
            commit = (
                f"git add -A; git -c user.name=A -c user.email=a@b commit --allow-empty -qm {n}"
            )
            commands = {
                "job": {"command": "sleep 0.1", "background": True},
                "git": {"command": commit},
                "proxy": {"command": f"curl -fs http://127.0.0.2:{self.site.server_port}/"},
            }
            if name in commands:
                calls.append(("shell_exec", commands[name]))
            else:
                calls.append((name, args.get(name, {"n": n})))
        return calls, CallContext(user), rng.random() / 20 if rng.random() < 0.03 else None

    def _count(self, user, calls, results):
        for (name, args), result in zip(calls, results, strict=True):
            late = "timed out" in result.text
            kind = "cancelled" if "cancelled" in result.text else "late" if late else "failed"
            self.counts[kind if result.is_error else "done"] += 1
            if result.text.startswith(("exit_code: 0", "job_id", "undoing")):
                self.ran[args.get("command", name).split()[0]] += 1
            if name == "look" and not result.is_error and int(result.text) > args["n"]:
                self.wrong.append((user, args["n"]))

    def in_a_thread(self, user, batches):
        rng = random.Random(f"{user} {self.next[user]}")
        for _ in range(batches):
            calls, context, patience = self._batch(user, rng)
            if patience:
                threading.Timer(patience, context.cancellation.set).start()
            self._count(user, calls, self.tools.execute_batch(calls, context=context))

    async def in_a_task(self, user, batches):
        rng = random.Random(f"{user} {self.next[user]}")
        for _ in range(batches):
            calls, context, patience = self._batch(user, rng)
            try:
                async with asyncio.timeout(patience):
                    results = await self.tools.aexecute_batch(calls, context=context)
            except TimeoutError:
                self.counts["cancelled"] += len(calls)
            else:
                self._count(user, calls, results)

    def make(self, calls):
        """Half of the conversations are threads, and half are tasks on one loop."""
        users, batches = [*map(str, range(CONVERSATIONS))], calls // CONVERSATIONS // BATCH

        async def tasks():
            await asyncio.gather(*(self.in_a_task(user, batches) for user in users[1::2]))

        with ThreadPoolExecutor(CONVERSATIONS) as pool:
            threads = [pool.submit(self.in_a_thread, user, batches) for user in users[::2]]
            asyncio.run(tasks())
            for thread in threads:
                thread.result()

    def fill_job_tables(self):
        for user in map(str, range(CONVERSATIONS)):
            for _ in range(MAX_JOBS + 1):
                job = {"command": "sleep 0.1", "background": True}
                self.tools.execute("shell_exec", job, context=CallContext(user))

    def misordered(self):
        logs = ([*map(int, log.read_text().split())] for log in self.folder.glob("*/log"))
        return len(self.wrong) + sum(log != sorted(set(log)) for log in logs)

    def held(self):
        held = held_at_rest()
        scratches = Path(tempfile.gettempdir()).glob("toolkeep-*/tmp/*")
        return held | {
            "scratch files": len([*scratches]),
            "ended jobs": sum(type(each) is Job for each in gc.get_objects()),
            "folders": sum(1 for root in self.folder.glob("[0-9]*") for _ in os.walk(root)),
            "undo steps": len([*self.folder.glob("history/history/*/steps/*")]),
        }

    def close(self):
        self.tools.close()
        self.store.close()
        self.site.shutdown()
        self.site.server_close()


def main():
    with tempfile.TemporaryDirectory() as folder:
        tempfile.tempdir, run = folder, Run(folder)
        try:
            run.fill_job_tables()
            for part in range(5):
                start = time.perf_counter()
                run.make(20_000)
                seconds, held = time.perf_counter() - start, run.held()
                if not part:
                    table("Calls", "Seconds", "Out of order", *(k[0].upper() + k[1:] for k in held))
                row(f"{run.counts.total():,}", seconds, run.misordered(), *held.values())
        finally:
            tempfile.tempdir = None
            run.close()
    print(f"\n{dict(run.counts)}\nOf those that were done: {dict(run.ran)}")
