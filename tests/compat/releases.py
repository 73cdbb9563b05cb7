"""What each release left in tests/fixtures/VERSION, and how it was read."""

import json
from pathlib import Path

from support.http import DOCUMENT, ROUTES
from support.interface import flags_by_verb

FIXTURES = Path(__file__).parents[1] / "fixtures"
RELEASES = sorted(path.parent.name for path in FIXTURES.glob("*/shown.json"))
CARDS = "h100x2"


def keys_in(schema, path):
    if isinstance(schema, list):
        for item in schema:
            yield from keys_in(item, path)
    elif isinstance(schema, dict):
        yield from (f"value {path} {value}" for value in schema.get("enum", []))
        for name, inner in schema.get("properties", {}).items():
            yield f"key {path}.{name}"
            yield from keys_in(inner, f"{path}.{name}")
        for within in ("items", "allOf", "anyOf", "oneOf", "additionalProperties"):
            yield from keys_in(schema.get(within), path)


def interface():
    """A line for each flag, route, parameter, key and enumerated value."""
    lines = {f"flag {verb or 'tranche'} {flag}" for verb, flags in flags_by_verb().items() for flag in flags}
    for method, route in ROUTES:
        lines.add(f"route {method} {route}")
        for parameter in DOCUMENT["paths"][route][method.lower()].get("parameters", []):
            if "$ref" in parameter:
                parameter = DOCUMENT["components"]["parameters"][parameter["$ref"].rpartition("/")[2]]
            lines.add(f"parameter {method} {route} {parameter['name']}")
    return lines.union(*(keys_in(schema, name) for name, schema in DOCUMENT["components"]["schemas"].items()))


def shown(tranche):
    """All that a daemon shows of what it has stored."""

    def listing(*words):
        result = tranche.cli(*words, "-o", "json")
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)["items"]

    def declared(kind):
        return [{"metadata": item["metadata"], "spec": item["spec"]} for item in listing("get", kind)]

    return {
        "tenants": declared("tenants"),
        "partitions": declared("partitions"),
        "events": listing("get", "events"),
        "audit": listing("audit"),
        "tokens": listing("token", "list"),
    }
