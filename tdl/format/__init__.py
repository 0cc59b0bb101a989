"""The model file and its codec."""
