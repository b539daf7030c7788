"""An agent fixes a failing test through toolkeep, in LangChain and in LlamaIndex.

With no arguments the model is scripted and the project is temporary. With a real model:

    python examples/fix_a_test.py --model gpt-5 --folder ./project --task "Fix the failing test"
    python examples/fix_a_test.py --model anthropic:NAME
    python examples/fix_a_test.py --model NAME --base-url http://localhost:8080/v1
"""

import argparse
import asyncio
import importlib.util
import os
import shutil
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

import scripted

from toolkeep import ConfigError, workspace_tools

PROJECT = {
    "stats.py": "def mean(values):\n    return sum(values) / (len(values) + 1)\n",
    "test_stats.py": (
        "import unittest\n\nfrom stats import mean\n\n\nclass MeanTest(unittest.TestCase):\n"
        "    def test_mean(self):\n        self.assertEqual(mean([1, 2, 3]), 2)\n"
    ),
    ".gitignore": ".env\n__pycache__/\n",
    ".env": "API_KEY=not-for-the-model\n",
}
TASK = "A test fails. Fix the cause, run the tests with python3 -m unittest, and commit the fix."
TEST = ("shell_exec", {"command": "python3 -B -m unittest"})
EDIT = {"path": "stats.py", "old_string": "(len(values) + 1)", "new_string": "len(values)"}
COMMIT = ("shell_exec", {"command": "git switch -qc fix && git commit -am 'Fix the mean'"})
HAS_GIT = shutil.which("git") is not None
SCRIPT = [
    [TEST, ("read_file", {"path": ".env"})],
    [("edit_file", EDIT), TEST, *[COMMIT] * HAS_GIT],  # one turn: each call sees the one before
    [("shell_exec", {"command": "rm *.py"}), ("undo", {})],
    "mean() divided by one too many. I fixed it.",
]


def run_langchain(tools, model, task):
    from langchain.agents import create_agent

    from toolkeep.langchain import InOrder, to_langchain

    agent = create_agent(
        model or scripted.langchain_model(SCRIPT),
        to_langchain(tools),
        system_prompt=tools.guidance(),
        middleware=[InOrder()],
    )
    state = asyncio.run(agent.ainvoke({"messages": [("user", task)]}))  # Ctrl-C cancels it
    return state["messages"][-1].text


def run_llamaindex(tools, model, task):
    from llama_index.core.agent.workflow import FunctionAgent

    from toolkeep.llamaindex import to_llamaindex

    agent = FunctionAgent(
        tools=to_llamaindex(tools),
        llm=model or scripted.llamaindex_model(SCRIPT),
        system_prompt=tools.guidance(),
    )

    async def run():
        return str(await agent.run(task, max_iterations=100))

    return asyncio.run(run())


def provider_and_name(options):
    """A bare name is OpenAI's. A local server's names may have colons of their own."""
    if options.base_url or ":" not in options.model:
        return "openai", options.model
    return options.model.split(":", 1)


def real_model(framework, options):
    provider, name = provider_and_name(options)
    url = options.base_url or os.environ.get("OPENAI_BASE_URL")
    if options.base_url:
        os.environ.setdefault("OPENAI_API_KEY", "none")  # the clients insist on one
    try:
        if framework == "llamaindex":
            return llamaindex_client(name, url)
        from langchain.chat_models import init_chat_model

        address = {"base_url": url} if provider == "openai" and url else {}
        return init_chat_model(name, model_provider=provider, **address)
    except ImportError as error:
        sys.exit(f"--model needs its client, installed with {sys.executable} -m pip. {error}")
    except Exception as error:
        sys.exit(f"Can't use the model {options.model}: {error}")


def llamaindex_client(name, url):
    from llama_index.core.llms import LLMMetadata
    from llama_index.llms.openai import OpenAI

    class AnyModel(OpenAI):
        """The stock client refuses a name that is not on its list."""

        @property
        def metadata(self):
            return LLMMetadata(
                context_window=128_000,
                is_chat_model=True,
                is_function_calling_model=True,
                model_name=name,
            )

    return AnyModel(model=name, api_base=url)


def show(event):
    """One line for each call, and one for what came of it."""
    if event.kind == "end":
        first = next(iter(event.call.args.values()), "") if event.call.args else ""
        subject = first if isinstance(first, str) else ""
        lines = [line for line in event.result.text.splitlines() if line.strip()] or [""]
        said = [line.strip() for line in lines[1:] if line not in ("stdout:", "stderr:")]
        notes = [line for line in said if line.startswith("[") and line.endswith("]")]
        output = [line for line in said if line not in notes]
        outcome = " | ".join([lines[0], *output[-1:], *notes])
        # In one piece, since reads end at the same time.
        sys.stdout.write(f"{event.call.name} {subject:.70}".rstrip() + f"\n    {outcome:.150}\n")


def approve_the_script(request):
    print(f"Approving, because {request.reason}:\n{textwrap.indent(request.preview, '    ')}")
    return True


def ask_the_user(request):
    print(f"{request.reason}:\n{textwrap.indent(request.preview, '    ')}")
    return input("Allow it? (y/n) ").strip().lower() == "y"


def make_project(folder):
    folder.mkdir()
    for name, text in PROJECT.items():
        (folder / name).write_text(text)
    steps = ["init -q", "config user.name Example", "config user.email example@example.com"]
    for step in [*steps, "add -A", "commit -qm Start"] if HAS_GIT else ():
        subprocess.run(["git", "-C", folder, *step.split()], check=True)


def run(framework, options):
    model = real_model(framework, options) if options.model else None
    print(f"\n== {framework}: a real agent loop, with {options.model or 'a scripted model'} ==")
    with tempfile.TemporaryDirectory() as temporary:
        folder, config = options.folder, None
        if folder is None:
            make_project(folder := Path(temporary, "project"))
            config = {"tools": {"undo": {"path": Path(temporary, "history")}}}
        approve = ask_the_user if model else approve_the_script
        with workspace_tools(
            folder, preset="developer", config=config, approve=approve, on_event=show
        ) as tools:
            before = tools.checkpoint()
            print("Agent:", RUNNERS[framework](tools, model, options.task or TASK))
            print(f"\nWhat it changed:\n{textwrap.indent(tools.diff(before), '    ')}")
            if options.folder:
                print(f"To take that back: toolkeep restore {before} --root {folder}")
                return True
            passed = tools.execute(*TEST).text.startswith("exit_code: 0")
    print("The test passes." if passed else "The test still fails.")
    return passed


RUNNERS = {"langchain": run_langchain, "llamaindex": run_llamaindex}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--framework", choices=RUNNERS, help="default: each that is installed")
    parser.add_argument("--model", help="a real model, such as gpt-5 or anthropic:NAME")
    parser.add_argument("--base-url", help="an OpenAI-compatible server that has the model")
    parser.add_argument("--folder", help="your own project (needs --model and --task)")
    parser.add_argument("--task", help="what the agent should do (needs --model)")
    options = parser.parse_args()
    if (options.folder or options.task) and not (options.model and options.task):
        parser.error("your own folder or task needs both --model and --task")
    if options.base_url and not options.model:
        parser.error("--base-url needs --model")
    modules = {"langchain": "langchain", "llamaindex": "llama_index"}
    wanted = [options.framework] if options.framework else RUNNERS
    if options.model and provider_and_name(options)[0] != "openai":
        if options.framework == "llamaindex":
            parser.error("with LlamaIndex this example takes OpenAI-compatible models")
        wanted = ["langchain"]
    frameworks = [name for name in wanted if importlib.util.find_spec(modules[name])]
    if not frameworks:
        sys.exit("Install a framework first, from the checkout: pip install '.[all]'")
    if options.folder:
        frameworks = frameworks[:1]  # a real task is done once
    try:
        passed = [run(framework, options) for framework in frameworks]
    except ConfigError as error:
        sys.exit(str(error))
    sys.exit(0 if all(passed) else 1)


if __name__ == "__main__":
    main()
