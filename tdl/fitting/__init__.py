"""From a spec and its table to a solved mixture."""
