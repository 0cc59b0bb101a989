"""The intermediate convex problem, and the verified loop that solves it with any backend."""
