from typing import Literal

import pytest
from pydantic import BaseModel

from tests.core.paint import Spot, paint
from toolkeep import CallContext, Tool, tool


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
