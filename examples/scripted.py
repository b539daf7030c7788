"""Chat models that follow a script, so that real agent loops run with no key and no network.

A script is a list of turns. A turn is a list of (tool name, arguments), or the final answer.
"""

import json


def langchain_model(script):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult

    class Scripted(BaseChatModel):
        @property
        def _llm_type(self):
            return "scripted"

        def bind_tools(self, tools, **_):
            return self

        def _generate(self, messages, *_, **__):
            number, turn = _next_turn(script, [m for m in messages if m.type == "ai"])
            if isinstance(turn, str):
                message = AIMessage(turn)
            else:
                calls = [{"id": id_, "name": n, "args": a} for id_, n, a in _calls(number, turn)]
                message = AIMessage("", tool_calls=calls)
            return ChatResult(generations=[ChatGeneration(message=message)])

    return Scripted()


def llamaindex_model(script, react=False):
    """With `react`, each turn's one call is written as text, for `ReActAgent`."""
    from llama_index.core.llms import ChatMessage, ChatResponse, LLMMetadata, MockLLM
    from llama_index.core.llms.function_calling import FunctionCallingLLM
    from llama_index.core.tools import ToolSelection

    class Scripted(MockLLM, FunctionCallingLLM):
        @property
        def metadata(self):
            return LLMMetadata(is_function_calling_model=not react, context_window=10**7)

        def _prepare_chat_with_tools(self, tools, user_msg=None, chat_history=None, **_):
            return {"messages": chat_history}

        async def achat(self, messages, **_):
            number, turn = _next_turn(script, [m for m in messages if m.role == "assistant"])
            text, calls = (turn, []) if isinstance(turn, str) else ("", _calls(number, turn))
            if react and calls:
                _, name, args = calls.pop()
                text = f"Thought: next step\nAction: {name}\nAction Input: {json.dumps(args)}"
            elif react:
                text = f"Thought: done\nAnswer: {text}"
            message = ChatMessage(text, role="assistant", additional_kwargs={"calls": calls})
            return ChatResponse(message=message)

        async def astream_chat(self, messages, **_):
            async def stream():
                yield await self.achat(messages)

            return stream()

        def get_tool_calls_from_response(self, response, **_):
            return [
                ToolSelection(tool_id=id_, tool_name=name, tool_kwargs=args)
                for id_, name, args in response.message.additional_kwargs.get("calls", [])
            ]

    return Scripted()


def _next_turn(script, earlier):
    return len(earlier), script[len(earlier)] if len(earlier) < len(script) else "Done."


def _calls(number, turn):
    return [(f"call_{number}_{i}", name, args) for i, (name, args) in enumerate(turn)]
