import functools
import sys

import jsonschema
import pytest
from pydantic import BaseModel

from tests.core.paint import paint
from toolkeep import CallContext, ConfigError, Tier, Tool, WritePath, tool


def test_the_schema_comes_from_the_signature_and_the_docstring():
    schema = paint.schema
    jsonschema.Draft202012Validator.check_schema(schema)
    assert (paint.description, paint.tier) == ("Paint spots.", Tier.SIDE_EFFECTING)
    assert schema["required"] == ["colour", "spots"]
    assert schema["additionalProperties"] is False
    properties = schema["properties"]
    assert properties["colour"] == {
        "type": "string",
        "enum": ["red", "blue"],
        "description": "Which colour.",
    }
    assert properties["coats"].items() >= {"maximum": 3, "description": "How many."}.items()
    assert properties["ratio"].items() >= {"exclusiveMaximum": 1, "default": 0.5}.items()
    assert properties["spots"]["items"]["additionalProperties"] is False
    assert "title" in properties["spots"]["items"]["properties"]
    assert "context" not in properties


def test_names_that_pydantic_keeps_for_itself_are_fine(run):
    @tool
    def odd(schema: str, _id: int, model_config: str, json: bool = True):
        """Odd names."""
        return {"all": [schema, _id, model_config, json]}

    assert (
        run(odd, {"schema": "s", "_id": 1, "model_config": "m"}).text == '{"all":["s",1,"m",true]}'
    )


def no_doc(x: int): ...


def untyped(x):
    """Doc."""


def starred(*x: int):
    """Doc."""


def generator():
    """Doc."""
    yield


class Target(BaseModel):
    path: WritePath


def writes_deep_down(targets: list[Target]):
    """Doc."""


def writes(path: WritePath):
    """Doc."""


@pytest.mark.parametrize(
    "build",
    [
        lambda: tool(no_doc),
        lambda: tool(untyped),
        lambda: tool(starred),
        lambda: tool(generator),
        lambda: tool(tier=Tier.READ_ONLY)(writes_deep_down),
        lambda: tool(tier=Tier.READ_ONLY)(writes),
        lambda: tool(name="two words")(writes),
        lambda: tool(timeout=0)(writes),
        lambda: tool(tier="harmless")(writes),
        lambda: Tool("t", "Doc.", {"type": "nonsense"}, print),
        lambda: Tool("t", "Doc.", {"type": "string"}, print),
    ],
)
def test_a_programmers_mistake_is_raised_at_once(build):
    with pytest.raises(ConfigError):
        build()


def test_partials_callable_objects_and_postponed_annotations(run):
    class Local(BaseModel):
        n: int

    class Adder:
        def __call__(self, a: int, local: "Local") -> "OnlyForTheChecker":  # noqa: F821
            """Add.

            Returns:
                The sum.
            """
            return a + local.n

    made = tool(name="add")(functools.partial(Adder(), 1))
    assert made.description == "Add.\nReturns: The sum."
    assert run(made, {"local": {"n": 2}}).text == "3"


def test_what_a_partial_binds_is_not_shown_to_the_model(run):
    def query(text: str, key: str):
        """Query.

        :rtype: str
        """
        return text + key

    made = tool(name="query")(functools.partial(query, key="secret"))
    assert list(made.schema["properties"]) == ["text"] and run(made, {"text": ""}).text == "secret"


def test_a_return_type_that_only_a_type_checker_imports_is_not_evaluated():
    """From Python 3.14 on, such a name needs no quotes."""
    name = "Missing" if sys.version_info >= (3, 14) else "'Missing'"
    names = {"CallContext": CallContext}
    exec(f"def look(word: str, context: CallContext) -> {name}:\n    'Look.'", names)
    assert list(tool(names["look"]).schema["properties"]) == ["word"]
