"""What each provider's documentation demands of a tool's schema."""

import re

import jsonschema

FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
ANNOTATIONS = {"description", "title"}
SHAPE = {"type", "properties", "required", "additionalProperties", "items", "anyOf", "enum"}
STRICT = ANNOTATIONS | SHAPE | {"const", "$ref", "$defs", "pattern", "format", "minItems"}
BOUNDS = {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "maxItems"}
GEMINI = {
    *("type", "format", "title", "description", "nullable", "enum", "maxItems", "minItems"),
    *("properties", "required", "minProperties", "maxProperties", "minLength", "maxLength"),
    *("pattern", "example", "anyOf", "propertyOrdering", "default", "items", "minimum", "maximum"),
}
GEMINI_TYPES = {"STRING", "NUMBER", "INTEGER", "BOOLEAN", "ARRAY", "OBJECT", "NULL"}


def parts(schema):
    yield schema
    named = [*schema.get("properties", {}).values(), *schema.get("$defs", {}).values()]
    listed = [*schema.get("anyOf", []), *schema.get("oneOf", []), *schema.get("allOf", [])]
    for child in [*named, *listed, schema.get("items")]:
        if isinstance(child, dict):
            yield from parts(child)


def check_name(name):
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name), name


def check_json_schema(schema):
    jsonschema.Draft202012Validator.check_schema(schema)
    assert schema["type"] == "object"
    assert not schema.keys() & {"anyOf", "oneOf", "allOf", "enum", "not"}, "at the top"


def check_openai(schema, strict):
    check_json_schema(schema)
    for part in parts(schema):
        assert part.get("type") != "array" or "items" in part, part
        if strict:
            check_strict_part(part, STRICT | BOUNDS | {"minLength", "maxLength", "default"})
            assert set(part.get("required", [])) == set(part.get("properties", [])), part


def check_claude(schemas, strict):
    for schema in schemas:
        check_json_schema(schema)
    if not strict:
        return
    everything = [part for schema in schemas for part in parts(schema)]
    for part in everything:
        check_strict_part(part, STRICT | {"allOf", "default"})
        assert part.get("minItems", 0) <= 1, part
        assert "anyOf" not in part or not part.keys() & {"type", "properties"}, part
    unions = [part for part in everything if "anyOf" in part or isinstance(part.get("type"), list)]
    optional = sum(len(p.get("properties", [])) - len(p.get("required", [])) for p in everything)
    assert len(schemas) <= 20 and optional <= 24 and len(unions) <= 16, (optional, len(unions))


def check_strict_part(part, keywords):
    assert part.keys() <= keywords, part
    assert part.keys() & {"type", "anyOf", "$ref"}, part
    assert part.get("format", "date") in FORMATS, part
    assert part.get("type") != "object" or part["additionalProperties"] is False, part


def check_gemini(schema):
    assert schema["type"].upper() == "OBJECT"
    for part in parts(schema):
        assert part.keys() <= GEMINI, part
        kind = part.get("type", "").upper()
        assert kind in GEMINI_TYPES or "anyOf" in part, part
        assert kind != "ARRAY" or "items" in part, part
        assert kind != "OBJECT" or part is schema or part.get("properties"), part
        assert kind == "STRING" or "enum" not in part, part
        assert set(part.get("required", [])) <= set(part.get("properties", [])), part


def check_ollama(schema):
    assert schema["type"] == "object"
    for name, child in schema.get("properties", {}).items():
        assert child.keys() <= {"type", "items", "enum", "description"}, name


def anthropic_type(tool):
    """One of Anthropic's own tools has a fixed name, and neither a schema nor a description."""
    names = {"bash_20250124": "bash", "text_editor_20250728": "str_replace_based_edit_tool"}
    assert tool["name"] == names[tool["type"]]
    assert tool.keys() <= {"type", "name", "cache_control", "strict"}
    return tool["type"]
