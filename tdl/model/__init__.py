"""The distribution: its factors, its masses and densities, and its rows."""
