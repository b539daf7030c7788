"""The real clients of both frameworks, with fake keys, and an agent's run with each."""

import pytest

from toolkeep.langchain import InOrder, to_langchain
from toolkeep.llamaindex import to_llamaindex

CLAUDE, GEMINI = "claude-sonnet-4-5", "gemini-2.5-flash"
CLAUDE_ON_BEDROCK = "anthropic.claude-sonnet-4-5-20250929-v1:0"
AWS = {"aws_access_key_id": "fake", "aws_secret_access_key": "fake", "region_name": "us-east-1"}
OPENAI = {"model": "gpt-4o", "api_key": "fake", "max_retries": 0}
ANTHROPIC = {"model": CLAUDE, "api_key": "fake", "max_retries": 0}


def langchain_client(api, url):
    module, name, options = {
        "openai": ("openai", "ChatOpenAI", OPENAI),
        "responses": ("openai", "ChatOpenAI", OPENAI | {"use_responses_api": True}),
        "anthropic": ("anthropic", "ChatAnthropic", ANTHROPIC),
        "gemini": ("google_genai", "ChatGoogleGenerativeAI", {"model": GEMINI, "api_key": "fake"}),
        "bedrock": ("aws", "ChatBedrockConverse", AWS | {"model": CLAUDE_ON_BEDROCK}),
        "ollama": ("ollama", "ChatOllama", {"model": "qwen3"}),
    }[api]
    return getattr(pytest.importorskip(f"langchain_{module}"), name)(base_url=url, **options)


def llamaindex_client(api, url, strict):
    openai = OPENAI | {"api_base": url, "strict": strict}
    gemini = {"model": GEMINI, "api_key": "fake", "max_tokens": 99, "context_window": 99_999}
    bedrock = AWS | {"model": CLAUDE_ON_BEDROCK, "endpoint_url": url, "max_retries": 1}
    module, name, options = {
        "openai": ("openai", "OpenAI", openai),
        "responses": ("openai", "OpenAIResponses", openai),
        "anthropic": ("anthropic", "Anthropic", ANTHROPIC | {"base_url": url}),
        "gemini": ("google_genai", "GoogleGenAI", gemini | {"http_options": {"base_url": url}}),
        "bedrock": ("bedrock_converse", "BedrockConverse", bedrock),
        "ollama": ("ollama", "Ollama", {"model": "m", "base_url": url, "context_window": 99_999}),
    }[api]
    return getattr(pytest.importorskip(f"llama_index.llms.{module}"), name)(**options)


async def run_langchain(api, url, registry, client_strict=False, **options):
    from langchain.agents import create_agent
    from langchain.agents.middleware import wrap_model_call

    @wrap_model_call
    async def be_strict(request, handler):
        return await handler(request.override(model_settings={"strict": True}))

    middleware = [InOrder(), be_strict] if client_strict else [InOrder()]
    tools = to_langchain(registry, **options)
    agent = create_agent(langchain_client(api, url), tools, middleware=middleware)
    return (await agent.ainvoke({"messages": [("user", "Go.")]}))["messages"][-1].text


async def run_llamaindex(api, url, registry, client_strict=False, **options):
    from llama_index.core.agent.workflow import FunctionAgent

    llm = llamaindex_client(api, url, client_strict)
    agent = FunctionAgent(tools=to_llamaindex(registry, **options), llm=llm, streaming=False)
    return str(await agent.run("Go."))


RUN = {"langchain": run_langchain, "llamaindex": run_llamaindex}
