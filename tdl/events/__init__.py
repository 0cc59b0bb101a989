"""Formulas, boxes, halfspaces and other functions of a row, with their counts."""
