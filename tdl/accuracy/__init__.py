"""How far a model's answers are from its table's: measured in the fit, and kept in the file."""
