"""Cutting an event's text into the parts that must all hold."""

from tdl.errors import QueryError
from tdl.language.parser import parse_tokens
from tdl.language.query_builder import QueryBuilder
from tdl.language.tokens import CLOSING, OPENING, scan


def conjuncts(event: str) -> list[str]:
    """The texts that the top-level `and`s of a valid event join.

    >>> conjuncts("x between 1 and 2 and (y = a and (z > 0 or z < -1))")
    ['x between 1 and 2', 'y = a', 'z > 0 or z < -1']
    """
    tokens = [token for token in scan(event, "<event>") if token.type != "NEWLINE"]
    # The parser marks which words are keywords.
    parse_tokens(tokens, "event", QueryBuilder, QueryError)
    tokens.pop()
    outer, depth = [], 0
    for token in tokens:
        depth -= token in CLOSING
        if not depth:
            outer.append(token)
        depth += token in OPENING
    if outer == ["(", ")"]:
        return conjuncts(event[outer[0].offset + 1 : outer[1].offset])
    start, end = tokens[0].offset, tokens[-1].offset + len(tokens[-1])
    joins, ranging = [], False
    for token in outer:
        if token.type == "AND" and not ranging:
            joins.append(token.offset)
        ranging = token.type == "BETWEEN" or (ranging and token.type != "AND")
    if not joins or any(token.type == "OR" for token in outer):
        return [event[start:end]]
    pairs = zip([start, *(join + len("and") for join in joins)], [*joins, end], strict=True)
    return [part for first, last in pairs for part in conjuncts(event[first:last])]
