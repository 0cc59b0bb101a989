"""Keeping a model current without its old rows: `merge`, `update` and `compare`."""
