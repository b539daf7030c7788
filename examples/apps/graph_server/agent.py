"""A ReAct graph for `langgraph dev`. The lines that end in `# +` are all that toolkeep adds.

Set MODEL, such as `openai:gpt-5`, and WORKSPACE.
"""

import os
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode

from toolkeep import workspace_tools  # +
from toolkeep.langchain import route_in_order, to_langchain  # +

model = init_chat_model(os.environ["MODEL"])


@tool
def opening_hours() -> str:
    """When the shop is open."""
    return "9 to 17"


async def make_graph(config: RunnableConfig) -> CompiledStateGraph[Any, Any, Any, Any]:
    """The server calls this for each request."""
    registry = workspace_tools(lambda context: os.path.abspath(os.environ["WORKSPACE"]))  # +
    tools = [opening_hours, *to_langchain(registry)]  # +
    system = f"You help with the shop's website.\n{registry.guidance()}"  # +

    async def call_model(state: MessagesState) -> dict[str, Any]:
        answer = await model.bind_tools(tools).ainvoke([("system", system), *state["messages"]])
        return {"messages": [answer]}

    graph = StateGraph(MessagesState)
    graph.add_node("model", call_model)
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "model")
    graph.add_conditional_edges("model", route_in_order, ["tools", END])  # +
    graph.add_edge("tools", "model")
    return graph.compile()
