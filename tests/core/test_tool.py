import enum
import functools
import sys
from typing import Annotated, Literal

import jsonschema
import pytest
from pydantic import BaseModel, Field

from toolkeep import CallContext, ConfigError, Decision, Tier, Tool, WritePath, tool


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Spot(BaseModel):
    x: int
    title: str = "here"


@tool
def paint(
    colour: Colour,
    spots: list[Spot],
    context: CallContext,
    coats: Annotated[int, Field(ge=1, le=3, description="How many.")] = 1,
    finish: Literal["matt", "gloss"] = "matt",
    dry: bool = False,
    ratio: float = Field(default=0.5, lt=1),
    note: str | None = None,
) -> str:
    """Paint spots.

    Args:
        colour: Which colour.
    """
    return f"{colour.name} {spots} {coats} {finish} {dry} {ratio} {note} {context.user}"


@pytest.fixture
def run(tools):
    def run(made, args, **options):
        tools.register(made, replace=True)
        return tools.execute(made.name, args, **options)

    return run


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


def test_slips_with_one_meaning_are_accepted(run):
    args = {"colour": "red", "spots": '[{"x": "2", "title": null}]', "coats": "2", "dry": "True"}
    result = run(paint, args | {"finish": None, "note": 7}, context=CallContext(user="u"))
    assert result.text == "RED [Spot(x=2, title='here')] 2 matt True 0.5 7 u"


@pytest.mark.parametrize(
    ("args", "named"),
    [
        ({"spots": []}, "missing argument 'colour'"),
        ({"colour": "red", "spots": [], "size": 1}, "unknown argument 'size'"),
        ({"colour": "green", "spots": []}, "'red' or 'blue'"),
        ({"colour": "red", "spots": [{"x": 1, "y": 2}]}, "spots.0.y"),
        ({"colour": "red", "spots": [], "coats": 9}, "less than or equal to 3"),
        ({"colour": "red", "spots": [], "note": {"k": 1}}, "send a string"),
        ({"colour": "red", "spots": [], "context": {"user": "root"}}, "unknown argument"),
        ('{"colour": ', "not valid JSON"),
        ("[1]", "one JSON object"),
    ],
)
def test_invalid_arguments_say_what_is_wrong_and_what_is_accepted(run, args, named):
    result = run(paint, args)
    assert result.is_error
    assert named in result.text and "colour (string, required)" in result.text


def test_a_plain_json_schema_is_validated_too(run):
    schema = {
        "type": "object",
        "properties": {"n": {"type": "integer", "minimum": 1}, "s": {"default": "x"}},
        "required": ["n"],
    }
    made = Tool("times", "Repeat.", schema, lambda n, s: s * n)
    assert made.schema["additionalProperties"] is False and "additionalProperties" not in schema
    assert run(made, '{"n": "3"}').text == "xxx"
    assert "minimum of 1" in run(made, {"n": 0}).text
    assert "unknown argument 'm'" in run(made, {"n": 1, "m": 1}).text
    assert "'n' is a required" in run(made, {}).text


def test_a_pydantic_model_may_be_recursive(run):
    class Node(BaseModel):
        children: list["Node"] = []

    made = Tool("count", "Count.", Node, lambda children: len(children[0].children))
    assert run(made, {"children": [{"children": [{}, {}]}]}).text == "2"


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
        lambda: Decision("maybe"),
    ],
)
def test_a_programmers_mistake_is_raised_at_once(build):
    with pytest.raises(ConfigError):
        build()


def test_a_decision_has_no_truth_value():
    with pytest.raises(TypeError):
        bool(Decision("deny"))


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


PART = {"type": "object", "properties": {"a": {"type": "integer"}}}


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#/definitions/A", "definitions": {"A": PART}},
        {"allOf": [PART, {"type": "object", "properties": {"b": {}}}]},
        {"oneOf": [PART]},
        {"properties": {"k": {}}, "oneOf": [PART]},
        {
            "$ref": "#/$defs/B",
            "properties": {"k": {}},
            "$defs": {"A": PART, "B": {"$ref": "#/$defs/A"}},
        },
    ],
)
def test_schemas_made_of_parts_can_be_called(run, schema):
    made = Tool("t", "Doc.", schema, lambda a: a)
    assert run(made, {"a": 1}).text == "1" and run(made, {"a": "x"}).is_error


def test_the_nulls_of_strict_mode_are_accepted_inside_a_union(run):
    class Cat(BaseModel):
        kind: Literal["cat"]
        lives: int = 9

    @tool
    def describe(pet: Cat | Spot):
        """Describe."""
        return pet.lives

    assert run(describe, {"pet": {"kind": "cat", "lives": None}}).text == "9"


def test_a_return_type_that_only_a_type_checker_imports_is_not_evaluated():
    """From Python 3.14 on, such a name needs no quotes."""
    name = "Missing" if sys.version_info >= (3, 14) else "'Missing'"
    names = {"CallContext": CallContext}
    exec(f"def look(word: str, context: CallContext) -> {name}:\n    'Look.'", names)
    assert list(tool(names["look"]).schema["properties"]) == ["word"]
