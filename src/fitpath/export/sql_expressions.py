"""Translating the graph's nodes to sqlglot expressions."""

import math
import re
from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import batched

from sqlglot import Dialect, exp, parse_one

from fitpath.export.graph import MAX_ARGUMENTS, Node, Split, Tree
from fitpath.inference.columns import Label

type Sql = exp.Expr

_BINARY_CLASSES: dict[str, type[exp.Expr]] = {
    "subtract": exp.Sub,
    "multiply": exp.Mul,
    "equal": exp.EQ,
    "less": exp.LT,
    "less_equal": exp.LTE,
}
_FUNCTION_CLASSES: dict[str, type[exp.Expr]] = {
    "exp": exp.Exp,
    "log": exp.Ln,
    "asinh": exp.Asinh,
    "floor": exp.Floor,
}
# Only DuckDB has a function that raises an error. The others fail on `message`, and quote it.
_FAILURE_TEMPLATES = {
    "sqlite": "JSON_TYPE('0', :message)",
    "postgres": "CAST(:message AS DOUBLE PRECISION)",
    "duckdb": "CAST(ERROR(:message) AS DOUBLE)",
}
_MEDIAN_TEMPLATE = """(
    WITH votes (result, weight) AS (VALUES (0, 0))
    SELECT MIN(result)
    FROM (SELECT result, SUM(weight) OVER (ORDER BY result) AS total FROM votes) AS ranked
    WHERE total >= :half
)"""


class ExpressionBuilder:
    """Builds the expressions of one `dialect`. `names` maps each variable to its column."""

    def __init__(self, dialect: str, names: Mapping[Node, str]) -> None:
        self.dialect, self.names = dialect, names
        self._rules = Dialect.get_or_raise(dialect)
        self._generator = self._rules.generator()
        self._templates: dict[str, Sql] = {}
        self._tests: dict[tuple[Node, object, bool], str] = {}

    def fill_template(self, template: str, **values: Sql) -> Sql:
        """Parse `template`, and replace each placeholder :name with its entry in `values`."""
        if template not in self._templates:
            self._templates[template] = parse_one(template, read=self.dialect)
        return self._templates[template].transform(
            lambda node: values[node.name].copy() if isinstance(node, exp.Placeholder) else node
        )

    def build_number(self, value: float, is_cast: bool = False) -> Sql:
        """Return `value` as a double. In PostgreSQL, that needs a cast or a double beside it."""
        if math.isinf(value):
            value = math.copysign(1.7976931348623157e308, value)
        text = repr(float(value))
        if self.dialect == "duckdb" and "e" not in text:  # it would be a DECIMAL
            text += "e0"
        number = exp.Null() if math.isnan(value) else exp.Literal(this=text, is_string=False)
        if is_cast and (self.dialect == "postgres" or math.isnan(value)):
            return exp.Cast(this=number, to=exp.DataType.build("double"))
        return number

    def build_failure(self, message: str, value: Sql) -> Sql:
        """Return an expression that raises an error with `message`, followed by `value`."""
        template = ":prefix || COALESCE(CAST(:value AS TEXT), 'NULL')"
        text = self.fill_template(template, prefix=build_text(message), value=value)
        return self.fill_template(_FAILURE_TEMPLATES[self.dialect], message=text)

    def build_label(self, index: Node, labels: Sequence[Label]) -> Sql:
        """Return labels[index]."""
        values = (build_text(x) if isinstance(x, str) else exp.convert(x) for x in labels)
        branches = [exp.If(this=exp.convert(i), true=value) for i, value in enumerate(values)]
        return exp.Case(this=self.build(index), ifs=branches)

    def build(self, node: Node, is_cast: bool = True) -> Sql:
        """Return the column of `node` if it is a variable, and otherwise its definition."""
        if node.operator == "constant":
            return self.build_number(node.data, is_cast)
        return exp.column(self.names[node]) if node in self.names else self.define(node)

    def define(self, node: Node) -> Sql:
        """Return the expression that computes `node` from the variables before it."""
        operator = node.operator
        if operator == "tree_sum":
            return _add_all([self.freeze(self._build_tree(t, node.arguments)) for t in node.data])
        if operator == "tree_median":
            return self._build_median(node)
        if operator == "where":
            condition, if_true, if_false = node.arguments
            return _build_case(
                self.build(condition), self.build(if_true, False), self.build(if_false)
            )
        first, *rest = (self.build(argument, False) for argument in node.arguments)
        if operator in _FUNCTION_CLASSES:
            return _FUNCTION_CLASSES[operator](this=first)
        if operator in _BINARY_CLASSES:
            return exp.Paren(this=_BINARY_CLASSES[operator](this=first, expression=rest[0]))
        match operator:
            case "add":
                return _add_all([first, *rest])
            case "divide":  # with the dialect's own semantics, so that no cast is added
                typed, safe = self._rules.TYPED_DIVISION, self._rules.SAFE_DIVISION
                return exp.Paren(
                    this=exp.Div(this=first, expression=rest[0], typed=typed, safe=safe)
                )
            case "maximum" | "minimum":
                function = exp.Greatest if operator == "maximum" else exp.Least
                return function(this=first, expressions=rest, ignore_nulls=True)
            case "power":
                return exp.Pow(this=first, expression=rest[0])
            case "is_missing":
                return exp.Is(this=first, expression=exp.Null())
            case "lookup":
                return self._build_lookup(first, node.data.tolist())
            case "bin":
                return self._build_bin(first, node.data.tolist(), 0)
            case "fail":
                return self.build_failure(node.data, first)
        raise ValueError(f"Unknown operator {operator}.")

    def freeze(self, expression: Sql) -> Sql:
        """Generate `expression` now, on one line: text takes far less memory than its tree."""
        return exp.Var(this=self._generator.sql(expression))

    def _build_lookup(self, index: Sql, table: Sequence[float]) -> Sql:
        groups: dict[str, list[int]] = {}  # by text, as NaN is not equal to itself
        for position, value in enumerate(table):
            groups.setdefault(repr(value), []).append(position)
        default = max(groups, key=lambda text: len(groups[text]))
        branches = [
            exp.If(this=exp.convert(position), true=self.build_number(value))
            for position, value in enumerate(table)
            if repr(value) != default
        ]
        otherwise = self.build_number(float(default), is_cast=True)
        return exp.Case(this=index, ifs=branches, default=otherwise) if branches else otherwise

    def _build_bin(self, value: Sql, edges: Sequence[float], start: int) -> Sql:
        """A binary search, whose result counts from `start`."""
        if not edges:
            return exp.convert(start)
        middle = len(edges) // 2
        return _build_case(
            exp.LTE(this=value.copy(), expression=self.build_number(edges[middle])),
            self._build_bin(value, edges[:middle], start),
            self._build_bin(value, edges[middle + 1 :], start + middle + 1),
        )

    def _build_test(self, split: Split, feature: Node, is_left: bool) -> Sql:
        """The condition for one side of `split`. Neither side's holds for NULL."""
        if (key := (feature, split.test, is_left)) not in self._tests:
            test: Sql
            if isinstance(split.test, tuple):
                slots = [exp.convert(slot) for slot in split.test or (-1,)]
                test = exp.In(this=self.build(feature), expressions=slots)
                test = test if is_left else exp.Not(this=test)
            else:
                comparison = exp.LTE if is_left else exp.GT
                test = comparison(
                    this=self.build(feature), expression=self.build_number(split.test)
                )
            self._tests[key] = self._generator.sql(test)
        return exp.Var(this=self._tests[key])

    def _build_tree(self, tree: Tree, features: Sequence[Node], is_cast: bool = True) -> Sql:
        if not isinstance(tree, Split):
            return self.build_number(tree, is_cast)
        feature, fraction = features[tree.feature], tree.missing_fraction
        if fraction in (0, 1):  # NULL takes the ELSE branch
            first, second = (tree.right, tree.left) if fraction else (tree.left, tree.right)
            return _build_case(
                self._build_test(tree, feature, is_left=not fraction),
                self._build_tree(first, features, False),
                self._build_tree(second, features),
            )
        # NULL takes both sides. Each subtree is written once, or the text would double by level.
        terms, leaves = [], [0.0, 0.0]
        for side, (child, weight) in enumerate([(tree.left, fraction), (tree.right, 1 - fraction)]):
            if not isinstance(child, Split):
                leaves[side] = child
                continue
            is_null = exp.Is(this=self.build(feature), expression=exp.Null())
            factor = _build_case(is_null, self.build_number(weight), self.build_number(1, True))
            product = exp.Mul(this=factor, expression=self._build_tree(child, features))
            is_other_side = self._build_test(tree, feature, is_left=bool(side))
            terms.append(_build_case(is_other_side, self.build_number(0), product))
        if len(terms) < 2:
            branches = [
                exp.If(this=self._build_test(tree, feature, not side), true=self.build_number(leaf))
                for side, leaf in enumerate(leaves)
            ]
            mean = self.build_number(fraction * leaves[0] + (1 - fraction) * leaves[1], True)
            terms.append(exp.Case(ifs=branches, default=mean))
        return _add_all(terms)

    def _build_median(self, node: Node) -> Sql:
        half = (sum(weight for _, weight in node.data) + 1) // 2
        query = self.fill_template(_MEDIAN_TEMPLATE, half=exp.convert(half))
        rows = [
            exp.Tuple(
                expressions=[self.freeze(self._build_tree(tree, node.arguments)), exp.convert(w)]
            )
            for tree, w in node.data
        ]
        cte = query.find(exp.CTE)
        assert cte is not None
        cte.set("this", exp.Values(expressions=rows))
        return query


def build_text(text: str) -> Sql:
    """Return `text`. Control characters are calls of CHR, as editors change a file's newlines."""
    parts: list[Sql] = [
        exp.Chr(expressions=[exp.convert(ord(part))]) if index % 2 else exp.Literal.string(part)
        for index, part in enumerate(re.split(r"([\x01-\x1f\xa0\u3000])", text))
        if part or not text
    ]
    return reduce(lambda a, b: exp.DPipe(this=a, expression=b), parts)


def _build_case(condition: Sql, if_true: Sql, if_false: Sql) -> Sql:
    branch = exp.If(this=condition, true=if_true)
    if isinstance(if_false, exp.Case) and if_false.this is None:
        return exp.Case(ifs=[branch, *if_false.args["ifs"]], default=if_false.args["default"])
    return exp.Case(ifs=[branch], default=if_false)


def _add_all(terms: list[Sql]) -> Sql:
    while len(terms) > 1:
        terms = [
            exp.Paren(this=reduce(lambda a, b: exp.Add(this=a, expression=b), group))
            for group in batched(terms, MAX_ARGUMENTS, strict=False)
        ]
    return terms[0]
