"""JSON that any reader takes."""

import json


def json_text(document: object, indent: int | None = 2) -> str:
    """JSON has no infinity and no NaN, so they become the strings "Infinity" and "NaN"."""
    return json.dumps(json.loads(json.dumps(document), parse_constant=str), indent=indent)
