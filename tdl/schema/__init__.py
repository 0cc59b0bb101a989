"""Column types, their inference, and finding a name or a level."""
