import pytest

from tdl.language.parser import parse_event, parse_linear, parse_query
from tdl.language.queries import Among, And, Comparison, IsMissing, Linear, Not, Or


def shape(node):
    """A tree as short text, with every grouping made plain."""
    match node:
        case Linear(terms, constant):
            parts = [f"{coefficient:g}*{name.text}" for coefficient, name in terms]
            return "+".join([*parts, f"{constant:g}"] if constant or not parts else parts)
        case Comparison(left, operator, right):
            return f"{shape(left)} {operator} {shape(right)}"
        case Among(column, values, negated):
            return f"{column.text} {'not in' if negated else 'in'} {list(values)}"
        case IsMissing(column):
            return f"missing({column.text})"
        case Not(event):
            return f"not({shape(event)})"
        case And(events) | Or(events):
            return f"{type(node).__name__.lower()}({', '.join(map(shape, events))})"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("carat > 1", "1*carat > 1"),
        ("x>y", "1*x > 1*y"),
        ("x == .5", "1*x = 0.5"),
        ("x-1 != 2", "1*x+-1 != 2"),
        ("0.6 * dax - 0.4 * ftse <= -2e-2", "0.6*dax+-0.4*ftse <= -0.02"),
        ("((a + b) / 2 >= 1)", "0.5*a+0.5*b >= 1"),
        ("1 < x <= 2", "and(1 < 1*x, 1*x <= 2)"),
        ("x between 1 and 2 and y = 3", "and(1*x >= 1, 1*x <= 2, 1*y = 3)"),
        ("x not between -1 and 2", "or(1*x < -1, 1*x > 2)"),
        ('cut = "Ideal"', "cut in ['Ideal']"),
        ("'Ideal' != cut", "cut not in ['Ideal']"),
        ("cut = Ideal", "1*cut = 1*Ideal"),
        ('cut = ""', "cut in ['']"),
        (r'path = "a\b # c"', r"path in ['a\\b # c']"),
        ("smoker = true", "smoker in [True]"),
        ("false != smoker", "smoker not in [False]"),
        ("a = `true`", "1*a = 1*true"),
        ("a in ('x', y, -1, true, 'true',)", "a in ['x', 'y', -1.0, True, 'true']"),
        ("a not in [1]", "a not in [1.0]"),
        ("missing is missing", "missing(missing)"),
        ("sex is not missing", "not(missing(sex))"),
        ("not a > 1 and b > 1 or c > 1", "or(and(not(1*a > 1), 1*b > 1), 1*c > 1)"),
        ("not (a > 1 or b > 1)", "not(or(1*a > 1, 1*b > 1))"),
        ("android > notes or inch > island", "or(1*android > 1*notes, 1*inch > 1*island)"),
        ("in.x > not.y", "1*in.x > 1*not.y"),
        ("Sepal.Length > größe + 身長 + कीमत", "1*Sepal.Length > 1*größe+1*身長+1*कीमत"),
        ("`unit price` > `a``b`  # why", "1*unit price > 1*a`b"),
        ("x >\r\n 1", "1*x > 1"),
    ],
)
def test_event(text, expected):
    assert shape(parse_event(text)) == expected


@pytest.mark.parametrize(
    ("text", "kind", "subject", "level", "condition"),
    [
        ("P(P > 1)", "P", "1*P > 1", None, None),
        ("count(count > 1 | data = 2)", "count", "and(1*count > 1, 1*data = 2)", None, None),
        ("mean(2 * mean - 1)", "mean", "2*mean+-1", None, None),
        ("quantile(-x, 0.99 | y > 0)", "quantile", "-1*x", 0.99, "1*y > 0"),
    ],
)
def test_query(text, kind, subject, level, condition):
    query = parse_query(f"  {text} # a note")
    assert (query.kind, shape(query.subject), query.level) == (kind, subject, level)
    assert shape(query.condition) == condition
    assert (query.text, query.span.column, query.span.length) == (text, 3, len(text))


def test_linear():
    assert shape(parse_linear("2 * (x - 3) * 2 - -y / 4")) == "4*x+0.25*y+-12"


def test_long_runs_of_operators_give_shallow_trees():
    assert shape(parse_event("not " * 3001 + "x > " + "-" * 3000 + "1")) == "not(1*x > 1)"
    assert len(parse_event(" or ".join(["x > 1"] * 2000)).events) == 2000
