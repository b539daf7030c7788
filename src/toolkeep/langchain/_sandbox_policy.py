"""An execution policy that puts the shell of `ShellToolMiddleware` in toolkeep's sandbox."""

import contextvars
import os
import subprocess
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any

from langchain.agents.middleware._execution import BaseExecutionPolicy
from langchain_core.runnables import ensure_config

from .._runtime.adapter import (
    Client,
    ConfigError,
    ContextFunction,
    Registry,
    executor_for_adapter,
    run_attached,
)
from ._caller import RunContext, caller_of
from ._internals import run_context_of

_TEXT: dict[str, Any] = {"encoding": "utf-8", "errors": "replace"}


class SandboxPolicy(BaseExecutionPolicy):
    """The shell gets the registry's sandbox, secrets, hosts, limits and undo.

    Args:
        tools: What `workspace_tools` returns. Give its root as the middleware's `workspace_root`.
        context: As for `to_langchain`.
        options: Those of any execution policy, such as `command_timeout`.
    """

    def __init__(
        self, tools: Registry, *, context: ContextFunction | None = None, **options: Any
    ) -> None:
        super().__init__(**options)
        self._executor, self._context = executor_for_adapter(tools, context), context

    def spawn(
        self, *, workspace: Path, env: Mapping[str, str], command: Sequence[str]
    ) -> subprocess.Popen[str]:
        config, client = ensure_config(), Client()
        known = caller_of(RunContext(config, run_context_of(config)), self._context)
        caller = replace(known, call_id=None, repeat_key=None)  # it starts shells again at will
        # The middleware needs a process to poll and kill. This one passes on what it types.
        process = subprocess.Popen(
            ["/bin/cat"],
            stdin=subprocess.PIPE,
            stdout=client.stdin,
            start_new_session=True,
            **_TEXT,
        )
        os.close(client.stdin)
        process.stdout = open(client.stdout, **_TEXT)  # noqa: SIM115
        process.stderr = open(client.stderr, **_TEXT)  # noqa: SIM115
        failure: Future[str | None] = Future()

        def run() -> None:
            try:
                outcome = run_attached(self._executor, caller, command, str(workspace), env, client)
                failure.set_result(outcome.failure)
            except BaseException as error:
                failure.set_exception(error)
            finally:
                process.kill()
                process.wait()
                process.returncode = 137 if client.exit_code is None else client.exit_code
                client.close()

        context = contextvars.copy_context()
        threading.Thread(target=context.run, args=[run], name="toolkeep", daemon=True).start()
        while not client.has_started.wait(0.005):
            if failure.done():
                process.stdout.close()
                process.stderr.close()
                raise ConfigError(f"SandboxPolicy could not start the shell: {failure.result()}")
        return process
