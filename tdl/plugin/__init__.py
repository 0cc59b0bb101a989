"""The contracts that plugins meet, and their loading."""
