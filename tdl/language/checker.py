"""Statements to a checked spec, against the catalogs that it is handed."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tdl.errors import SpecError, suggest
from tdl.language import syntax
from tdl.language.calls import CallChecker
from tdl.language.catalog import Catalog
from tdl.language.diagnostics import ErrorList, SpecErrors, brief
from tdl.language.parser import parse_text
from tdl.language.queries import Name, Query
from tdl.language.spec import Call, Caps, ColumnLine, Fact, FactFile, Spec, Term, Tune, Within
from tdl.language.spec_builder import SpecBuilder
from tdl.language.statements import parse_statements
from tdl.language.syntax import Argument, Form, Statement, Text, Written
from tdl.language.tokens import cover
from tdl.options import Option

_ONCE = ("data", "model", "minimize", "population", "seed", "weights")
_COEFFICIENT = Option("a coefficient", float, least=0)
_EPSILON = Option("an epsilon", float, least=0)
_FACT_FILE = Option("the file of facts", Path)
_SETTINGS = {
    "population": Option("population", float, above=0),
    "seed": Option("seed", int, least=0),
}


@dataclass(frozen=True)
class Vocabulary:
    """What each place in a spec may name."""

    sources: Catalog
    types: Catalog
    touchstones: Catalog
    families: Catalog
    terms: Catalog


def check_spec(text: str, source: str, folder: Path, vocabulary: Vocabulary) -> Spec:
    """The spec that a text describes. Raises `SpecErrors` with everything that is wrong."""
    errors = ErrorList()
    with errors.caught():
        statements = parse_statements(text, source, errors)
        checker = _SpecChecker(statements, folder, vocabulary, errors)
        for statement in statements:
            checker.add(statement)
    if errors.found:
        raise SpecErrors(errors.found)
    return checker.spec(source)


def check_call(text: str, source: str, folder: Path, catalog: Catalog) -> Call:
    """A call that stands alone, as a backend does on the command line."""
    checker = CallChecker(folder, ErrorList())
    with checker.errors.caught():
        form = parse_text(text, "call", source, builder=SpecBuilder, error=SpecError)
        if call := checker.call(form, catalog):
            return call
    raise SpecErrors(checker.errors.found)


def check_fact(fact: Fact, has_population: bool) -> None:
    """Refuses a fact that no density could have, whether it is from a line or from a file."""
    kind = fact.query.kind
    if kind == "tail_mean":
        advice = "state the quantile, and the mean given that it is passed"
        raise SpecError("a tail_mean cannot be known", fact.span, advice)
    if fact.date is not None and kind in ("P", "count", "sum"):
        raise SpecError(f"{kind} is a number, not {brief(fact.date)}", fact.span)
    if kind == "P" and not 0 <= fact.value <= 1:
        hint = f"for {fact.value:g}%, write {fact.value / 100:g}" if 1 < fact.value <= 100 else None
        raise SpecError(f"a probability is from 0 to 1, not {fact.value:g}", fact.span, hint)
    if kind == "count" and fact.value < 0:
        raise SpecError("a count cannot be negative", fact.span)
    if kind in ("count", "sum") and not has_population:
        raise SpecError(
            f"a known {kind} needs the size of the population",
            fact.span,
            "add a line such as: population 52000",
        )


class _SpecChecker(CallChecker):
    """Gathers the parts of a spec, which are complete only if there is no error."""

    def __init__(
        self, statements: list[Statement], folder: Path, vocabulary: Vocabulary, errors: ErrorList
    ) -> None:
        super().__init__(folder, errors)
        self.vocabulary = vocabulary
        self.keywords = {statement.keyword.text for statement in statements}
        # A cross-tab may give the population, which is found when it is read.
        self.has_files = any(isinstance(own, syntax.FactFileStatement) for own in statements)
        self.touchstone_names = dict.fromkeys(
            statement.name.text
            for statement in statements
            if isinstance(statement, syntax.TouchstoneStatement | syntax.Unreadable)
            and statement.keyword.text == "touchstone"
            and statement.name
        )
        self.first_lines: dict[tuple[str, str], int] = {}
        self.singles: dict[str, Any] = {}
        self.columns: list[ColumnLine] = []
        self.touchstones: dict[str, Call] = {}
        self.objective: list[Term] = []
        self.constraints: list[Within] = []
        self.facts: list[Fact] = []
        self.fact_files: list[FactFile] = []

    def spec(self, source: str) -> Spec:
        return Spec(
            source,
            columns=tuple(self.columns),
            touchstones=self.touchstones,
            objective=tuple(self.objective),
            constraints=tuple(self.constraints),
            facts=tuple(self.facts),
            fact_files=tuple(self.fact_files),
            **self.singles,
        )

    def add(self, statement: Statement) -> None:
        keyword = statement.keyword
        if keyword.text in _ONCE:
            self._once(keyword, "a spec has only one {} line")
        match statement:
            case syntax.DataStatement(source=source):
                if isinstance(source, Text):
                    table = Name("table", source.span)
                    source = Form(table, (Argument(None, source),), False, source.span)
                self.singles["data"] = self.call(source, self.vocabulary.sources)
            case syntax.ColumnStatement(names=names, type=form):
                for name in names:
                    self._once(name, "column {} has two types" if form else "column {} is repeated")
                self.columns.append(
                    ColumnLine(names, self.call(form, self.vocabulary.types) if form else None)
                )
            case syntax.TouchstoneStatement(name=name, form=form):
                self._once(name, "two touchstones are named {}")
                if call := self.call(form, self.vocabulary.touchstones):
                    self.touchstones[name.text] = call
            case syntax.ModelStatement(form=form):
                self.singles["model"] = self.call(form, self.vocabulary.families, form.name.text)
            case syntax.MinimizeStatement(terms=terms):
                for coefficient, form in terms:
                    self._term(coefficient, form)
            case syntax.WithinStatement(name=name, epsilon=written):
                self._refer(name)
                epsilon = self.value(written, _EPSILON, f"{name.text}.within")
                span = cover(keyword.span, written.span)
                self.constraints.append(Within(name.text, epsilon, span))
            case syntax.FactStatement(query=query, value=value, epsilon=tolerance):
                self._fact(query, value, tolerance)
            case syntax.FactFileStatement(source=Form() as form):
                if call := self.call(form, self.vocabulary.sources):
                    options = {key: own for key, own in call.options.items() if key != "path"}
                    self.fact_files.append(FactFile(call.options["path"], form.span, options))
            case syntax.FactFileStatement(source=path):
                self.fact_files.append(FactFile(self.value(path, _FACT_FILE), path.span))
            case syntax.CapsStatement(least=least, most=most):
                span = cover(keyword.span, most.span)
                if not 0 <= least.value <= 1 <= most.value:
                    hint = "each is a multiple of a row's starting weight, as in: 0.3 and 3"
                    self.refuse("the lower cap is from 0 to 1, and the upper 1 or more", span, hint)
                self.singles["weights"] = Caps(float(least.value), float(most.value), span)
            case syntax.SettingStatement(value=value):
                self.singles[keyword.text] = self.value(value, _SETTINGS[keyword.text])

    def _once(self, name: Name, complaint: str) -> None:
        """Makes the complaint if it has been asked about this name before."""
        key = (complaint, name.text)
        if key in self.first_lines:
            hint = f"the first is on line {self.first_lines[key]}"
            self.refuse(complaint.format(brief(name.text)), name.span, hint)
        self.first_lines.setdefault(key, name.span.line)

    def _refer(self, name: Name) -> None:
        if name.text not in self.touchstone_names:
            hint = suggest(name.text, self.touchstone_names)
            self.refuse(
                f"no touchstone is named {brief(name.text)}",
                name.span,
                hint or "declare it with a line such as: touchstone ranges = boxes",
            )

    def _term(self, written: Written | None, form: Form) -> None:
        subject = _subject(form)
        label = f"{form.name.text}({subject.text})" if subject else form.name.text
        coefficient = self.value(written, _COEFFICIENT, f"{label}.coefficient") if written else 1.0
        if call := self.call(form, self.vocabulary.terms, label):
            touchstone = call.options.get("touchstone")
            if isinstance(touchstone, Tune):
                self.refuse("a term's touchstone cannot be tuned", form.span)
            elif touchstone is not None:
                self._refer(Name(touchstone, (subject or form).span))
            self.objective.append(Term(coefficient, call))

    def _fact(self, query: Query, value: syntax.Number | Text, written: Written | None) -> None:
        epsilon = self.value(written, _EPSILON, f"{query.text}.within") if written else 0.0
        number, date = (0.0, value.text) if isinstance(value, Text) else (float(value.value), None)
        fact = Fact(query, number, epsilon, cover(query.span, (written or value).span), date)
        self.facts.append(fact)
        with self.errors.caught():
            check_fact(fact, "population" in self.keywords or self.has_files)


def _subject(term: Form) -> Text | None:
    """The touchstone that a term seems to name."""
    for argument in term.arguments:
        if argument.option is None or argument.option.text == "touchstone":
            return argument.value if isinstance(argument.value, Text) else None
    return None
