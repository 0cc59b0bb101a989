"""The convex problem in a mixture's weights, solved by any backend and verified here.

A `Problem` is what a spec compiles to. `assemble` stacks its rows into the `Master`, on which every
point is verified. Each round of column generation reduces the master to a small `Subproblem`, which
is all that a backend sees. Throughout, n counts the weights, k those in the working set, and r the
rows.
"""
