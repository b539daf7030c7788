"""An agent fixes a failing test through toolkeep, in LangChain and in LlamaIndex.

With no arguments the model is scripted and the project is temporary. With a real model:

    python examples/fix_a_test.py --model gpt-5 --folder ./project --task "Fix the failing test"
"""

import argparse
import asyncio
import importlib.util
import os
import sys
import tempfile
import textwrap
from pathlib import Path

import scripted

from toolkeep import ConfigError, workspace_tools

PROJECT = {
    # Saved on Windows: the edit must keep these line endings.
    "stats.py": "def mean(values):\r\n    return sum(values) / (len(values) + 1)\r\n",
    "test_stats.py": (
        "import unittest\n\nfrom stats import mean\n\n\nclass MeanTest(unittest.TestCase):\n"
        "    def test_mean(self):\n        self.assertEqual(mean([1, 2, 3]), 2)\n"
    ),
    ".env": "API_KEY=not-for-the-model\n",
}
TASK = "A test fails. Find the cause, fix it, and run the tests with python3 -m unittest."
TEST = ("shell_exec", {"command": "python3 -B -m unittest"})
EDIT = {"path": "stats.py", "old_string": "(len(values) + 1)", "new_string": "len(values)"}
SCRIPT = [
    [("list_files", {}), TEST],
    [("read_file", {"path": "stats.py"}), ("read_file", {"path": ".env"})],
    [("edit_file", EDIT), TEST],  # one turn: the test must see the edit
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


def real_model(framework, name):
    """LangChain takes any "provider:model"; a bare name is OpenAI's, or OPENAI_BASE_URL's."""
    provider, _, model = name.partition(":") if ":" in name else ("openai", "", name)
    try:
        if framework == "langchain":
            from langchain.chat_models import init_chat_model

            return init_chat_model(model, model_provider=provider)
        if provider != "openai":
            sys.exit("With LlamaIndex this example takes OpenAI models; try --framework langchain.")
        from llama_index.llms.openai import OpenAI

        return OpenAI(model=model, api_base=os.environ.get("OPENAI_BASE_URL"))
    except ImportError:
        package = f"langchain-{provider}" if framework == "langchain" else "llama-index-llms-openai"
        sys.exit(f"--model needs a client: {sys.executable} -m pip install {package}")
    except Exception as error:
        sys.exit(f"Can't use the model {name}: {error}")


def show(event):
    if event.kind == "end":
        lines = [line for line in event.result.text.splitlines() if line.strip()]
        brief = lines if len(lines) <= 5 else [lines[0], "...", *lines[-3:]]
        heading = f"[{event.tier}] {event.call.name} {event.call.args!s:.150}"
        body = textwrap.indent("\n".join(brief), "    ")
        sys.stdout.write(f"{heading}\n{body}\n")  # in one piece: reads end at the same time


def approve_the_script(request):
    print(f"Approving, because {request.reason}:\n{textwrap.indent(request.preview, '    ')}")
    return True


def ask_the_user(request):
    print(f"{request.reason}:\n{textwrap.indent(request.preview, '    ')}")
    return input("Allow it? (y/n) ").strip().lower() == "y"


def run(framework, options):
    model = real_model(framework, options.model) if options.model else None
    print(f"\n== {framework}: a real agent loop, with {options.model or 'a scripted model'} ==")
    with tempfile.TemporaryDirectory() as temporary:
        for name, text in PROJECT.items():
            Path(temporary, name).write_bytes(text.encode())
        with workspace_tools(
            options.folder or temporary,
            preset="coding",
            approve=ask_the_user if model else approve_the_script,
            on_event=show,
        ) as tools:
            print("Agent:", RUNNERS[framework](tools, model, options.task or TASK))
            if options.folder:
                return True
            print("Checking the work:")
            passed = tools.execute(*TEST).text.startswith("exit_code: 0")
    print("The test passes." if passed else "The test still fails.")
    return passed


RUNNERS = {"langchain": run_langchain, "llamaindex": run_llamaindex}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--framework", choices=RUNNERS, help="default: each that is installed")
    parser.add_argument("--model", help="a real model, such as gpt-5 or anthropic:NAME")
    parser.add_argument("--folder", help="your own project (needs --model and --task)")
    parser.add_argument("--task", help="what the agent should do (needs --model)")
    options = parser.parse_args()
    if (options.folder or options.task) and not (options.model and options.task):
        parser.error("your own folder or task needs both --model and --task")
    modules = {"langchain": "langchain", "llamaindex": "llama_index"}
    wanted = [options.framework] if options.framework else RUNNERS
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
