"""The mean beyond a quantile: expected shortfall."""

from dataclasses import replace

from tdl.events.binding import LinearForm
from tdl.events.formulas import Formula
from tdl.query.view import View


def tail_of(view: View, form: LinearForm, level: float) -> tuple[float, Formula]:
    """The quantile, and the event of being at or beyond it, on the side of the nearer tail."""
    edge = view.statistic(form, level)[0]
    return edge, view.binder.compare(form, ">=" if level >= 0.5 else "<=", edge)


def tail_mean(view: View, form: LinearForm, level: float) -> tuple[float, float]:
    """The value and its error.

    It is the quantile plus the mean excess over it, per unit of the tail's share. That splits an
    atom rightly, and an error in the quantile hardly moves it (Rockafellar & Uryasev, 2002).
    """
    view = view.given(form.present(view.mixture.columns))
    edge, event = tail_of(view, form, level)
    excess, error = view.total(replace(form, constant=form.constant - edge), event)
    share = min(level, 1 - level)
    return edge + excess / share, error / share
