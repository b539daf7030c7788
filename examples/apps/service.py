"""A FastAPI service that streams and asks for approval. The lines that end in `# +` are toolkeep's.

Set MODEL, WORKSPACE and DATABASE, and run `uvicorn service:app --workers 2`.
"""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from langchain.agents import create_agent
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command
from pydantic import BaseModel

from toolkeep import workspace_tools  # +
from toolkeep.langchain import InOrder, Rewind, ask_by_interrupt, to_langchain  # +

SETTINGS = {"tools": {"ask": ["delete_file"]}}  # +


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    folder = os.environ["WORKSPACE"]  # +
    async with (
        AsyncSqliteSaver.from_conn_string(os.environ["DATABASE"]) as saver,
        workspace_tools(folder, config=SETTINGS, approve=ask_by_interrupt) as tools,  # +
    ):
        app.state.agent = create_agent(
            os.environ["MODEL"],
            to_langchain(tools),  # +
            system_prompt=tools.guidance(),  # +
            middleware=[InOrder(), Rewind(tools)],  # +
            checkpointer=saver,
        )
        yield


app = FastAPI(lifespan=lifespan)


class Turn(BaseModel):
    user: str  # a real service takes this from its authentication
    message: str | None = None
    answer: str | None = None  # to the question that the last turn ended with


@app.post("/threads/{thread}")
async def talk(thread: str, turn: Turn) -> StreamingResponse:
    """One line of JSON for each piece of live output, each message and each question."""
    config = {"configurable": {"thread_id": f"{turn.user}/{thread}", "user_id": turn.user}}
    given: Any = Command(resume=turn.answer) if turn.answer else {"messages": [turn.message]}

    async def lines() -> AsyncIterator[str]:
        async for mode, data in app.state.agent.astream(given, config, stream_mode=MODES):
            for record in records_of(mode, data):
                yield json.dumps(record | {"worker": os.getpid()}) + "\n"

    return StreamingResponse(lines(), media_type="application/x-ndjson")


MODES = ["updates", "tools", "custom"]


def records_of(mode: str, data: Any) -> list[dict[str, Any]]:
    if mode == "custom":
        return [{"status": data["status"]}]  # as the app's own tools write it
    if mode == "tools":
        return [{"output": data["delta"]}] if data["event"] == "tool-output-delta" else []
    questions = [{"question": each.value["preview"]} for each in data.pop("__interrupt__", ())]
    updates = (update for update in data.values() if isinstance(update, dict))
    messages = (message for update in updates for message in update.get("messages", ()))
    return [*questions, *({message.type: message.text} for message in messages)]
