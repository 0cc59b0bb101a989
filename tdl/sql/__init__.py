"""SQL over a model: parsed by sqlglot, and lowered to the events and forms that `ask` answers."""
