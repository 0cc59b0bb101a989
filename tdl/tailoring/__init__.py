"""Moving a mixture's components to lower an objective, within a budget of bytes."""

from tdl.registry.contracts import Basis, Task


def tailor(task: Task, components: int | None, size: int | None) -> Basis:
    """Components that lower the task's objective: `components` of them, within `size` bytes."""
    # Imported here because it loads numba, which most commands never need.
    from tdl.tailoring.stages import run

    return run(task, components, size)
