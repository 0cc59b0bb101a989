"""Mixtures of product components, the functions that are asked of them, and the model file."""
