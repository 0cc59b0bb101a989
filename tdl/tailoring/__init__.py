"""Moving a mixture's components to lower an objective, within a budget of bytes."""

from tdl.plugin.contracts import Basis, Task


def tailor(task: Task, components: int | None, size: int | None) -> Basis:
    """Components that lower the task's objective: `components` of them, within `size` bytes."""
    # Imported here because it loads numba, which most commands never need.
    from tdl.tailoring.stages import run

    return run(task, components, size)


def check_budget(task: Task, size: int) -> None:
    """Refuse a `size` that cannot hold even one component."""
    from tdl.tailoring.budget import Budget
    from tdl.tailoring.state import State

    budget = Budget.of(task, size)
    budget.filled(State.single(budget.frame(lambda fitter: fitter.noise)), 1, 0)
