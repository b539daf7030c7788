"""One life of an agent: `python -m tests.adapters.paused_agent RUNNER FOLDER [yes|no]`.

It gives the answer to the question that is pending, prints the next question, and dies.
"""

import asyncio
import json
import os
import sys
from pathlib import Path

from toolkeep import Decision, workspace_tools
from toolkeep.audit import AuditLog

SCRIPT = [[("write_file", {"path": "f", "content": c, "append": True}) for c in "aBcDEf"]]


class AskForCapitals:
    def check(self, tool, call, context):
        return Decision("ask" if call.args["content"].isupper() else "allow", "a capital")


def tools_for(folder, approve):
    log = AuditLog(folder / "audit")
    return workspace_tools(folder / "ws", policy=AskForCapitals(), approve=approve, on_event=log)


def langgraph(runner, folder, answer):
    from langchain.agents import create_agent
    from langgraph.checkpoint.sqlite import SqliteSaver
    from langgraph.types import Command

    from examples import custom_graph
    from examples.scripted import langchain_model
    from toolkeep.langchain import InOrder, ask_by_interrupt, to_langchain

    tools, model = to_langchain(tools_for(folder, ask_by_interrupt)), langchain_model(SCRIPT)
    config = {"configurable": {"thread_id": "t"}}
    with SqliteSaver.from_conn_string(str(folder / "checkpoints")) as saver:
        if runner == "custom":
            agent = custom_graph.build(model, tools, saver)
        else:
            middleware = [InOrder()] if runner == "InOrder" else []
            agent = create_agent(model, tools, middleware=middleware, checkpointer=saver)
        given = {"messages": [("user", "Go.")]}
        if answer:
            unfinished = (task for task in agent.get_state(config).tasks if not task.result)
            (question,) = (each for task in unfinished for each in task.interrupts)
            given = Command(resume={question.id: answer == "yes"})
        pending = agent.invoke(given, config).get("__interrupt__")
    return pending[0].value["preview"] if pending else "done"


async def llamaindex(folder, answer):
    from llama_index.core.agent.workflow import FunctionAgent
    from llama_index.core.memory import Memory
    from workflows import Context

    from examples.scripted import llamaindex_model
    from toolkeep.llamaindex import ApprovalEvent, ask_by_event, to_llamaindex

    tools = to_llamaindex(tools_for(folder, ask_by_event))
    agent, saved = FunctionAgent(tools=tools, llm=llamaindex_model(SCRIPT)), folder / "context"
    if answer:
        handler = agent.run(ctx=Context.from_dict(agent, json.loads(saved.read_text())))
        await handler.ctx.store.set("memory", Memory.from_defaults())  # LlamaIndex doesn't save it
    else:
        handler = agent.run("Go.")
    async for event in handler.stream_events():
        if isinstance(event, ApprovalEvent):
            if not answer:
                saved.write_text(json.dumps(handler.ctx.to_dict()))
                return event.preview
            event.approve() if answer == "yes" else event.reject()
            answer = None
    await handler
    return "done"


if __name__ == "__main__":
    runner, folder, answer = sys.argv[1], Path(sys.argv[2]), "".join(sys.argv[3:])
    if runner == "llamaindex":
        said = asyncio.new_event_loop().run_until_complete(llamaindex(folder, answer))
    else:
        said = langgraph(runner, folder, answer)
    print(said.split("\n")[-1], flush=True)
    os._exit(0)
