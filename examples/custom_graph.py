"""A graph of your own that keeps the model's order for every tool, also across interrupts.

Each step runs one group of calls, and each call is a task of its own. So a resume runs only the
calls that were waiting, and never one that has finished.
"""

from itertools import takewhile

from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Send


def build(model, tools, checkpointer=None):
    reads = {t.name for t in tools if (t.metadata or {}).get("safety_tier") == "read_only"}
    bound = model.bind_tools(tools)

    def route(state):
        messages = state["messages"]
        last = max(i for i, message in enumerate(messages) if message.type == "ai")
        answered = {m.tool_call_id for m in messages[last:] if m.type == "tool"}
        pending = [call for call in messages[last].tool_calls if call["id"] not in answered]
        group = list(takewhile(lambda call: call["name"] in reads, pending)) or pending[:1]
        if group:
            return [Send("tools", [call]) for call in group]
        return "model" if answered else END

    graph = StateGraph(MessagesState)
    graph.add_node("model", lambda state: {"messages": [bound.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode(tools))
    graph.add_node("router", lambda state: None)  # waits for the whole group
    graph.add_edge(START, "model")
    graph.add_edge("model", "router")
    graph.add_edge("tools", "router")
    graph.add_conditional_edges("router", route, ["tools", "model", END])
    return graph.compile(checkpointer=checkpointer)
