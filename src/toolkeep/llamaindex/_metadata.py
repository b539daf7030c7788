"""What a model is told of a tool. Each of LlamaIndex's clients reads it in its own way."""

from typing import Any

from llama_index.core.tools import ToolMetadata

from .._core import dialects
from .._core.foreign import returns_direct
from .._core.schema import Schema
from .._core.signature import as_model
from .._core.tool import Tool
from ._internals import asking_client


class Metadata(ToolMetadata):
    def __init__(self, tool: Tool, strict: bool) -> None:
        self.safety_tier = tool.tier
        self._schema, self._strict = tool.schema, strict
        # Some clients read `fn_schema` instead of calling `get_parameters_dict`.
        model = as_model(tool.name, self.get_parameters_dict)
        super().__init__(tool.description, tool.name, model, returns_direct(tool))

    @property
    def description(self) -> str:
        # Gemini's client drops the first of several lines, which it takes for a signature.
        if "\n" in self._description and asking_client() == "gemini":
            return f"{self.name}\n{self._description}"
        return self._description

    @description.setter
    def description(self, text: str) -> None:
        self._description = text

    def get_parameters_dict(self) -> Schema:
        client = asking_client()
        if client == "gemini":
            return dialects.gemini(self._schema)
        if client == "ollama":
            return dialects.ollama(self._schema)
        return dialects.strict(self._schema) if self._strict else dialects.general(self._schema)

    def to_openai_tool(self, skip_length_check: bool = False) -> dict[str, Any]:
        spec = super().to_openai_tool(skip_length_check)
        parameters = _Parameters(spec["function"]["parameters"])
        return spec | {"function": _Function(spec["function"], parameters=parameters)}


class _Function(dict[str, Any]):
    """The client of OpenAI's chat API sets `strict` here, but leaves the schema unfit for it."""

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if key == "strict":
            parameters = dict(self["parameters"])
            self["parameters"] = dialects.strict(parameters) if value else parameters


class _Parameters(dict[str, Any]):
    """The client of the Responses API closes a schema in strict mode, and does no more."""

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        if key == "additionalProperties" and value is False:
            fit = dialects.strict(dict(self))
            self.clear()
            self.update(fit)
