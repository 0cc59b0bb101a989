"""The language of specs and queries: text in, checked plain data out. It touches no table."""
