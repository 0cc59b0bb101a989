"""Adam on every parameter, rounding them to the quantizer in stages as it settles."""

from collections.abc import Callable, Sequence

import numpy as np

from tdl.arrays import Floats, Ints
from tdl.model.quantizer import Quantizer
from tdl.progress import announce
from tdl.tailoring.pulls import Pull
from tdl.tailoring.state import State
from tdl.threads import in_parallel

# The first rate, and the steps that Adam's two means span. A long descent scales all three up.
RATE, MOMENTUM_STEPS, MEMORY_STEPS = 0.04, 10, 100
USUAL_STEPS = 1600
# Shares of the descent at which components are fitted to the budget, and targets are corrected.
RESIZE = (0.3, 0.65)
REFRESH = (0.3, 0.65, 0.87)
# Rounded parameters stay put, and those that still move make up for the rounding.
FREEZE = (0.7, 0.8, 0.87, 0.92)
# A step's batches are split the same way on any machine, so that its sums round alike.
STRANDS = 2


def descend(
    state: State,
    pulls: Sequence[Pull],
    steps: int,
    quantizer: Quantizer,
    resize: Callable[[State], State],
) -> State:
    frame = state.frame
    momentum, memory, moving = np.zeros((3, *state.table.shape), np.float32)
    age, length = 0, max(1, steps / USUAL_STEPS)
    for step in range(steps):

        def reached(shares: Sequence[float], step: int = step) -> list[int]:
            return [stage for stage, share in enumerate(shares) if int(share * steps) == step]

        if step == 0 or reached(RESIZE):
            resized = resize(state) if step else state
            if step == 0 or resized is not state:
                state, age = resized, 0
                momentum, memory = np.zeros((2, *state.table.shape), np.float32)
                moving = np.ones_like(momentum)
        for pull in pulls if reached(REFRESH) else ():
            pull.refresh(state)
        for stage in reached(FREEZE):
            _freeze(state, quantizer, moving, stage)
        if step % 50 == 0:
            announce("tailoring", step / steps)
        natural = state.natural()
        gradient = gradient_of(state, natural, pulls)
        age += 1
        momentum += (gradient - momentum) / (MOMENTUM_STEPS * length)
        memory += (gradient * gradient - memory) / (MEMORY_STEPS * length)
        rate = RATE * length * min(1, age / 20) * (1.005 - step / steps)
        rate *= np.sqrt(-np.expm1(-age / (MEMORY_STEPS * length)))
        change = momentum / (np.sqrt(memory) + np.float32(1e-12)) * moving * np.float32(rate)
        change[frame.centres] *= natural[frame.widths]
        state.table[:] -= change
        state.confine()
    return state


def gradient_of(state: State, natural: Floats, pulls: Sequence[Pull]) -> Floats:
    """With respect to the state's table, but for centres in units of their widths."""
    frame = state.frame
    sharpness, batches = 1 / natural[frame.widths], [pull.next_batch() for pull in pulls]
    strands = STRANDS if len(state) > 40 else 1

    def strand(number: int) -> Floats:
        gradient = np.zeros_like(natural)
        for pull, batch in zip(pulls, batches, strict=True):
            own: Ints = batch[len(batch) * number // strands : len(batch) * (number + 1) // strands]
            if len(own):
                pull.add(state, natural, sharpness, own, gradient)
        return gradient

    gradient = np.asarray(sum(in_parallel(strand, range(strands))))
    gradient[0] -= natural[0] * gradient[0].sum()
    by_mass, masses = gradient[frame.masses], natural[frame.masses]
    by_mass *= masses
    by_mass -= masses * frame.summed(by_mass)
    return gradient


def _freeze(state: State, quantizer: Quantizer, moving: Floats, stage: int) -> None:
    """First every width, and then a third of the components at a time, heaviest first."""
    frozen = np.zeros(moving.shape, bool)
    frozen[state.frame.widths] = True
    frozen[1:, np.argsort(-state.table[0])[: len(state) * stage // (len(FREEZE) - 1)]] = True
    state.table[frozen] = state.rounded(quantizer)[frozen]
    moving[frozen] = 0
