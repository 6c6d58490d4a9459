"""Values from JSON, checked against type annotations.

pydantic does this too, but loading it would take a worker as long as all the rest of its start.
"""

from typing import Any

Record = dict[str, Any]
"""Plain values by name, as in a JSON object."""
WHOLE_NUMBERS = range(2**63)


def typed(value: Any, kind: Any) -> Any:
    """As that plain type, or tuple, dict, optional or record of them; or else a TypeError."""
    outer, inner = getattr(kind, "__origin__", kind), list(getattr(kind, "__args__", ()))
    if type(None) in inner:
        return None if value is None else typed(value, inner[0])
    if type(value) is dict and (fields := getattr(kind, "__annotations__", None)):
        return kind(**{name: typed(item, fields.get(name)) for name, item in value.items()})
    fits = type(value) in {float: (int, float), tuple: (list,)}.get(outer, (outer,))
    if not fits or (outer is int and value not in WHOLE_NUMBERS):
        raise TypeError(kind)
    if outer is tuple:
        return tuple(typed(item, inner[0]) for item in value)
    if outer is dict:
        return {name: typed(item, inner[1]) for name, item in value.items()}
    return value.encode().decode() if outer is str else outer(value)  # No lone surrogates.
