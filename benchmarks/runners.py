"""Each real agent loop, behind one call: run a script and return the tools' results in order."""

import asyncio

from langchain.agents import create_agent
from langchain_classic.agents import AgentExecutor, create_tool_calling_agent
from langchain_core.prompts import ChatPromptTemplate
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from llama_index.core.agent.workflow import AgentWorkflow, FunctionAgent, ToolCallResult

from examples.scripted import langchain_model, llamaindex_model
from toolkeep.langchain import InOrder

ASK = {"messages": [("user", "Go.")]}


def tool_node_graph(model, tools, node_options=None, **options):
    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools, **node_options or {}))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", tools_condition)
    graph.add_edge("tools", "model")
    return graph.compile(**options)


def _invoke(runnable, request, is_async):
    return asyncio.run(runnable.ainvoke(request)) if is_async else runnable.invoke(request)


def _graph(build, is_async):
    def run(tools, script):
        messages = _invoke(build(langchain_model(script), tools), ASK, is_async)["messages"]
        return [message.content for message in messages if message.type == "tool"]

    return run


def executor(tools, script, **options):
    parts = [("human", "{input}"), ("placeholder", "{agent_scratchpad}")]
    prompt = ChatPromptTemplate.from_messages(parts)
    agent = create_tool_calling_agent(langchain_model(script), tools, prompt)
    return AgentExecutor(agent=agent, tools=tools, return_intermediate_steps=True, **options)


def _executor(is_async):
    def run(tools, script):
        steps = _invoke(executor(tools, script), {"input": "Go."}, is_async)["intermediate_steps"]
        return [result for _, result in steps]

    return run


def _workflow(wrap):
    async def run(tools, script, **options):
        agent = FunctionAgent(tools=tools, llm=llamaindex_model(script), **options)
        handler = wrap(agent).run("Go.")
        events = [e async for e in handler.stream_events() if isinstance(e, ToolCallResult)]
        await handler
        events.sort(key=lambda event: [int(n) for n in event.tool_id.split("_")[1:]])
        return [event.tool_output.content for event in events]

    return lambda tools, script, **options: asyncio.run(run(tools, script, **options))


def _with_in_order(model, tools):
    return create_agent(model, tools, middleware=[InOrder()])


LANGCHAIN = {
    "create_agent, sync": _graph(create_agent, False),
    "create_agent, async": _graph(create_agent, True),
    "create_agent with InOrder, sync": _graph(_with_in_order, False),
    "create_agent with InOrder, async": _graph(_with_in_order, True),
    "ToolNode, sync": _graph(tool_node_graph, False),
    "ToolNode, async": _graph(tool_node_graph, True),
    "AgentExecutor, sync": _executor(False),
    "AgentExecutor, async": _executor(True),
}
LLAMAINDEX = {
    "FunctionAgent": _workflow(lambda agent: agent),
    "AgentWorkflow": _workflow(lambda agent: AgentWorkflow([agent])),
}
