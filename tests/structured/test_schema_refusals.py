"""What is invalid, unsatisfiable or beyond enforcement is refused with its path."""

from tests.structured.probe import INVALID_ARGUMENT, LIMIT, UNSUPPORTED, probe

AT = "schema#/properties/p"
STRING, NUMBER, ARRAY, OBJECT = ({"type": name} for name in ("string", "number", "array", "object"))
REFUSALS = {
    INVALID_ARGUMENT: [
        ("string", " must be a schema"),
        ({"type": "str"}, '/type is "str", which is no type'),
        ({"type": 1}, "/type must be a string"),
        ({"required": True}, "/required must be an array"),
        ({"required": [1]}, "/required, in each of its items, must be a string"),
        ({"minLength": -1}, "/minLength must be a whole number"),
        ({"maxItems": "3"}, "/maxItems must be a number"),
        ({"max_length": 3}, '/max_length is no keyword. Write "maxLength"'),
        ({"multipleOf": 0}, "/multipleOf must be above 0"),
        ({"anyOf": []}, "/anyOf must hold at least one"),
        ({"items": {"enum": "a"}}, "/items/enum must be an array"),
        ({"pattern": "a(b"}, '/pattern, "a(b", has a ( that is never closed at character 2'),
        ({"pattern": "*a"}, '/pattern, "*a", repeats nothing'),
        ({"pattern": "[z-a]"}, '/pattern, "[z-a]", has a range that runs backwards'),
        ({"$ref": "#/$defs/gone"}, '/$ref is "#/$defs/gone", which is not in the schema'),
        ({"anyOf": [{"$ref": "#/properties/p"}]}, " refers to itself without end"),
        (False, " allows no value"),
        ({"enum": []}, " allows no value"),
        (STRING | {"const": 1}, " allows no value: no value of its"),
        ({"allOf": [STRING, NUMBER]}, " allows no value: no type"),
        (STRING | {"minLength": 3, "maxLength": 2}, " allows no value: no string fits"),
        (STRING | {"pattern": "^(aa)+$", "minLength": 5, "maxLength": 5}, " allows no value: no string fits"),
        (STRING | {"format": "date", "pattern": "x"}, " allows no value: no string fits"),
        ({"type": "integer", "minimum": 0.1, "maximum": 0.9}, " allows no value: no number fits"),
        (NUMBER | {"minimum": 8, "maximum": 13, "multipleOf": 7}, " allows no value: no number fits"),
        (ARRAY | {"minItems": 1, "items": False}, "/items allows no value"),
        (ARRAY | {"minItems": 3, "items": {"type": "boolean"}, "uniqueItems": True}, " allows no value: its counts"),
        (OBJECT | {"required": ["a"], "additionalProperties": False}, "/additionalProperties allows no value"),
        (ARRAY | {"minItems": 1, "items": {"$ref": "#/properties/p"}}, " allows no value: each value would have"),
    ],
    UNSUPPORTED: [
        ({"$ref": "other.json#/a"}, '/$ref is "other.json#/a", which is another document'),
        ({"$id": "inner", "items": {"$ref": "#"}}, "/items/$ref lies in a subschema"),
        ({"if": STRING, "then": False}, "/if cannot be enforced"),
        ({"contains": STRING}, "/contains cannot be enforced"),
        ({"dependentRequired": {"a": ["b"]}}, "/dependentRequired cannot be enforced"),
        ({"unevaluatedProperties": False}, "/unevaluatedProperties cannot be enforced"),
        ({"not": {"const": 1}}, "/not cannot be enforced"),
        (NUMBER | {"not": {"type": "integer"}}, "/not cannot be enforced"),
        ({"oneOf": [STRING | {"maxLength": 3}, STRING | {"minLength": 3}]}, "/oneOf cannot be enforced"),
        (ARRAY | {"items": STRING, "uniqueItems": True}, "/uniqueItems can be enforced only"),
        (OBJECT | {"minProperties": 2}, ' has a "minProperties" that cannot be enforced'),
        ({"multipleOf": 12345}, "/multipleOf is 12345, which cannot be enforced"),
        ({"format": "regex"}, '/format is "regex", which cannot be enforced'),
        ({"pattern": "(a)\\1"}, '/pattern, "(a)\\1", has a back-reference'),
        ({"pattern": "[[:alpha:]]"}, '/pattern, "[[:alpha:]]", has a POSIX class'),
        ({"pattern": "(?<=a)b"}, '/pattern, "(?<=a)b", has a look-behind'),
        ({"pattern": "\\p{Greek}"}, '/pattern, "\\p{Greek}", has a Unicode property'),
    ],
    LIMIT: [
        ({"minItems": 10**10}, "/minItems is above 1,000,000,000"),
        ({"pattern": "a{9999999999}"}, '/pattern, "a{9999999999}", has a number above'),
    ],
}


def test_a_bad_property_is_named_with_the_cause(lodger_build):
    cases = [(code, schema, words) for code, group in REFUSALS.items() for schema, words in group]
    requests = [{"schema": OBJECT | {"properties": {"p": schema}, "required": ["p"]}} for _, schema, _ in cases]
    for (code, schema, words), answer in zip(cases, probe(lodger_build, requests), strict=True):
        assert (answer.get("code"), answer.get("error", "")[: len(AT + words)]) == (code, AT + words), schema
