"""A LlamaIndex chat for several users. The lines that end in `# +` are all that toolkeep adds.

Set MODEL, such as `gpt-5`, and WORKSPACES, which has a folder for each user. Type `ann: hello`.
"""

import asyncio
import os
import sys
from pathlib import Path

from llama_index.core.agent.workflow import FunctionAgent
from llama_index.llms.openai import OpenAI
from workflows import Context

from toolkeep import workspace_tools  # +
from toolkeep.llamaindex import to_llamaindex  # +


async def main() -> None:
    folders = {folder.name: folder for folder in Path(os.environ["WORKSPACES"]).iterdir()}
    tools = workspace_tools(lambda context: folders[context.user or ""])  # +
    agent = FunctionAgent(
        llm=OpenAI(model=os.environ["MODEL"]),
        tools=list(to_llamaindex(tools)),  # +
        system_prompt=tools.guidance(),  # +
        streaming=False,
    )
    chats: dict[str, Context] = {}
    while line := await asyncio.to_thread(sys.stdin.readline):
        user, _, text = line.partition(": ")
        if user not in chats:
            chats[user] = Context(agent)
            await chats[user].store.set("user_id", user)  # +
        print(f"to {user}: {await agent.run(text, ctx=chats[user])}", flush=True)
    await asyncio.to_thread(tools.close)  # +


if __name__ == "__main__":
    asyncio.run(main())
