"""An execution policy that puts the shell of `ShellToolMiddleware` in toolkeep's sandbox."""

import os
import subprocess
import threading
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from langchain.agents.middleware._execution import BaseExecutionPolicy
from langchain_core.runnables import ensure_config

from .._runtime.adapter import (
    Caller,
    Client,
    ConfigError,
    ContextFunction,
    Driver,
    Registry,
    ToolError,
    executor_for_adapter,
    run_attached,
    run_sync,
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
        config = ensure_config()
        known = caller_of(RunContext(config, run_context_of(config)), self._context)
        try:  # here, since a thread that held the run would keep the middleware from ending it
            caller = Caller(context=run_sync(known.identify(Driver())))
        except ToolError as error:
            raise ConfigError(f"SandboxPolicy could not start the shell: {error}") from error
        client = Client()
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

        threading.Thread(target=run, name="toolkeep", daemon=True).start()
        while not client.has_started.wait(0.005):
            if failure.done():
                process.stdout.close()
                process.stderr.close()
                raise ConfigError(f"SandboxPolicy could not start the shell: {failure.result()}")
        return process
