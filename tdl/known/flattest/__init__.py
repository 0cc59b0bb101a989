"""The density of most entropy that meets some facts, where there are no rows."""
