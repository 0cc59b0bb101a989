"""Checks `name(value, option=value)` against the options of the class that it names."""

from collections import Counter
from pathlib import Path
from typing import Any

from tdl.errors import Span, SpecError, suggest
from tdl.language.catalog import Catalog, instantiate, names_of
from tdl.language.diagnostics import ErrorList, brief
from tdl.language.limits import MOST_CANDIDATES
from tdl.language.spec import Call, Tune, chooser, grid
from tdl.language.syntax import Form, Written
from tdl.language.values import read_value
from tdl.options import Option, options_of, type_in_words


class CallChecker:
    """Checks the calls and values of one spec, and keeps their errors and the grid's size."""

    def __init__(self, folder: Path, errors: ErrorList) -> None:
        self.folder = folder
        self.errors = errors
        self._labels: Counter[str] = Counter()
        self._candidates = 1

    def refuse(self, message: str, span: Span | None, hint: str | None = None) -> None:
        """Keeps an error. Past the number that is shown, it ends the check."""
        self.errors.add(SpecError(message, span, hint))

    def call(self, form: Form, catalog: Catalog, label: str | None = None) -> Call | None:
        """The call under its class's own name, or None if it has errors.

        With a `label`, options may be tuned, and their tunes are labelled under it.
        """
        before = len(self.errors.found)
        with self.errors.caught():
            cls = catalog.find(form.name.text, form.name.span)
            options = {
                option.name: self.value(written, option, label and f"{label}.{option.name}")
                for option, written in self._bind(form, options_of(cls))
            }
            if len(self.errors.found) == before:
                call = Call(names_of(cls)[0], options, form.span)
                for choice in grid(each for each in options.values() if isinstance(each, Tune)):
                    instantiate(cls, call.settle(chooser(choice)))
                return call
        return None

    def value(self, written: Written, option: Option, label: str | None = None) -> Any:
        """The value, or None if it has errors. With a `label` it may be a tune."""
        with self.errors.caught():
            if label and isinstance(written, Form) and written.name.text == "tune":
                return self._tune(written, option, label)
            return read_value(written, option, self.folder)
        return None

    def _tune(self, form: Form, option: Option, label: str) -> Tune:
        if not form.arguments or any(argument.option for argument in form.arguments):
            raise SpecError("tune needs the values to try, as in tune(0.1, 0.3)", form.span)
        values = dict.fromkeys(self.value(argument.value, option) for argument in form.arguments)
        if self._candidates * len(values) > MOST_CANDIDATES:
            raise SpecError(
                f"the grid of tunes has more than {MOST_CANDIDATES:,} candidates",
                form.span,
                "every combination is fitted, so try fewer values",
            )
        self._candidates *= len(values)
        self._labels[label] += 1
        repeat = self._labels[label]
        return Tune(label if repeat == 1 else f"{label}#{repeat}", tuple(values))

    def _bind(self, form: Form, options: tuple[Option, ...]) -> list[tuple[Option, Written]]:
        """Pairs each written value with its option."""
        callee, by_name = form.name.text, {option.name: option for option in options}
        before = len(self.errors.found)
        given: dict[str, Written] = {}
        named = False
        for position, argument in enumerate(form.arguments):
            name, value = argument.option, argument.value
            named = named or name is not None
            if not options:
                raise SpecError(f"{callee} takes no options", (name or value).span)
            if name is None and named:
                hint = "name its option; several values go in a list, as [a, b]"
                self.refuse("a value without a name follows a named one", value.span, hint)
            elif name is None and position >= len(options):
                hint = f"its options are {', '.join(by_name)}"
                raise SpecError(f"too many values for {callee}", value.span, hint)
            elif name is None:
                given[options[position].name] = value
            elif name.text not in by_name:
                near = suggest(name.text, by_name)
                self.refuse(f"{callee} has no option {brief(name.text)}", name.span, near)
            elif name.text in given:
                self.refuse(f"{name.text} is given twice", name.span)
            else:
                given[name.text] = value
        # A misspelt option is most likely the missing one.
        if len(self.errors.found) == before:
            for option in options:
                if option.required and option.name not in given:
                    words = type_in_words(option.annotation)
                    self.refuse(f"{callee} needs the option {option.name!r} ({words})", form.span)
        return [(by_name[name], value) for name, value in given.items()]
