"""The table that is fitted, and passes over its rows."""
