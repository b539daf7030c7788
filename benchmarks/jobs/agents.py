"""Two ways to carry out a job's calls: through the tools, and in plain bash."""

import os
import re
import signal
import subprocess
from dataclasses import dataclass

from toolkeep import workspace_tools

_COMMAND = re.compile(r"exit_code: (\d+)\n(?:job_id: \S+\n)?stdout:\n(.*)\nstderr:\n", re.DOTALL)


@dataclass(frozen=True)
class Step:
    call: str
    outcome: object  # what is compared
    is_explained: bool = False  # the result has the note that the job expects here


class Agent:
    """`expect` is text that the result must hold, so that two equal failures don't pass."""

    def __init__(self, tools):
        self.tools = tools
        self.steps = []

    def call(self, tool, expect="", **args):
        result = self.execute(tool, **args)
        assert expect in result.text, result.text
        self.steps.append(Step(tool, (result.text, result.images)))
        return result

    def execute(self, tool, **args):
        result = self.tools.execute(tool, args)
        assert not result.is_error, result.text
        return result

    def run(self, command, expect="", *, code=0, note=None):
        """With `note`, the outcome may differ if the result holds that text."""
        exit_code, stdout, text = self.bash(command)
        is_explained = note is not None and note in text
        assert is_explained or (exit_code == code and expect in stdout), (command, text)
        self.steps.append(Step(command, (exit_code, stdout), is_explained))


class Confined(Agent):
    def bash(self, command):
        text = self.execute("shell_exec", command=command, timeout=1800).text
        code, stdout = _COMMAND.match(text).groups()
        return int(code), stdout, text

    def start(self, command):
        text = self.execute("shell_exec", command=command, background=True).text
        self.steps.append(Step(command, None))
        return text.split()[1]

    def wait(self, job):
        text = self.execute("job_output", job_id=job, wait=60).text
        self.steps.append(Step("job_output", int(_COMMAND.match(text)[1])))

    def stop(self, job):
        self.execute("job_stop", job_id=job)
        self.steps.append(Step("job_stop", None))

    def undo(self):
        self.execute("undo")
        self.steps.append(Step("undo", None))


class Unconfined(Agent):
    """Only its file calls go through the tools."""

    def __init__(self, project):
        super().__init__(workspace_tools(project, preset="developer"))
        path = f"{project}/.venv/bin:{project}/node_modules/.bin:{os.environ['PATH']}"
        self._options = {"cwd": project, "env": os.environ | {"PATH": path}, "text": True}
        self._jobs = []

    def bash(self, command):
        done = subprocess.run(["bash", "-c", command], capture_output=True, **self._options)
        return done.returncode, done.stdout, done.stdout + done.stderr

    def start(self, command):
        self._jobs.append(
            subprocess.Popen(["bash", "-c", command], process_group=0, **self._options)
        )
        self.steps.append(Step(command, None))
        return self._jobs[-1]

    def wait(self, job):
        self.steps.append(Step("job_output", job.wait()))

    def stop(self, job):
        os.killpg(job.pid, signal.SIGTERM)
        job.wait()
        self.steps.append(Step("job_stop", None))

    def undo(self):
        """The jobs stage their work before a bad edit, so git can take that back."""
        subprocess.run(["git", "restore", "."], check=True, **self._options)
        self.steps.append(Step("undo", None))

    def close(self):
        for job in self._jobs:
            if job.poll() is None:
                self.stop(job)
        self.tools.close()
