"""The expression graph that describes one row's prediction, and its constant folding.

Every value is a float64, or a condition. A missing value is NaN in Python and NULL in SQL, and
a comparison with it is false. `maximum` and `minimum` treat it differently in each language, so
their result must be discarded, by `where`, if an argument is missing.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import batched
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

MAX_ARGUMENTS = 32  # longer sums are nested, as parsers limit an expression's depth
MAX_INLINE_DEPTH = 16
MIN_EXPONENT = -700.0  # PostgreSQL raises an error if exp underflows

type Operand = Node | float
type Tree = float | Split

_NUMPY_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": lambda *terms: reduce(np.add, terms),
    "maximum": lambda *terms: reduce(np.maximum, terms),
    "minimum": lambda *terms: reduce(np.minimum, terms),
    "subtract": np.subtract,
    "multiply": np.multiply,
    "divide": np.divide,
    "power": np.power,
    "exp": np.exp,
    "log": np.log,
    "asinh": np.arcsinh,
    "floor": np.floor,
    "equal": np.equal,
    "less": np.less,
    "less_equal": np.less_equal,
    "is_missing": np.isnan,
    "where": np.where,
}
# SQL repeats the arguments of these operators, so the arguments must be variables.
_REPEATING_OPERATORS = ("lookup", "bin", "tree_sum", "tree_median")


class Split(NamedTuple):
    """An inner node of a tree, whose leaves are floats."""

    feature: int  # an index into the arguments of the Node that holds the tree
    test: float | tuple[int, ...]  # a value goes left if it is at most this, or is one of these
    missing_fraction: float  # a missing value takes this much of `left`, and the rest of `right`
    left: Tree
    right: Tree


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """An `operator` applied to `arguments`. Beside those of _NUMPY_FUNCTIONS, the operators are:

    constant     `data`
    input        the parsed cell of the column whose index is `data`
    lookup       data[argument]
    bin          the number of entries of `data` that are below the argument
    tree_sum     the sum of the trees in `data`
    tree_median  the weighted median of `data`, which holds (tree, integer weight) pairs
    fail         raises an error with the message `data`, followed by the argument
    """

    operator: str
    arguments: tuple[Node, ...] = ()
    data: Any = None

    def __add__(self, other: Operand) -> Node:
        return add_all([self, other])

    def __sub__(self, other: Operand) -> Node:
        return apply("subtract", self, other) if isinstance(other, Node) else self + -other

    def __mul__(self, other: Operand) -> Node:
        for factor, rest in ((to_node(other), self), (self, to_node(other))):
            if factor.operator == "constant" and factor.data in (0, 1):
                return rest if factor.data else factor
        return apply("multiply", self, other)

    def __truediv__(self, other: Operand) -> Node:
        return apply("divide", self, other)

    def __lt__(self, other: Operand) -> Node:
        return apply("less", self, other)

    def __le__(self, other: Operand) -> Node:
        return apply("less_equal", self, other)

    def __gt__(self, other: Operand) -> Node:
        return apply("less", other, self)

    def __ge__(self, other: Operand) -> Node:
        return apply("less_equal", other, self)


def to_node(value: Operand) -> Node:
    """Return `value`, as a constant if it is a number."""
    return value if isinstance(value, Node) else Node("constant", data=float(value))


def apply(operator: str, *operands: Operand) -> Node:
    """Apply `operator`. Constants, and lookups that share their index, are folded into one."""
    arguments = tuple(map(to_node, operands))
    indices = {node.arguments[0] for node in arguments if node.operator == "lookup"}
    if len(indices) > 1 or any(node.operator not in ("constant", "lookup") for node in arguments):
        return Node(operator, arguments)
    values = _NUMPY_FUNCTIONS[operator](*(node.data for node in arguments))
    return look_up(indices.pop(), values) if indices else to_node(values)


def look_up(index: Node, table: ArrayLike) -> Node:
    """Return table[index]. All tables of one `index` must have the same length."""
    values = np.asarray(table, np.float64)
    if index.operator == "constant":
        return to_node(values[int(index.data)])
    if index.operator == "lookup":
        return look_up(index.arguments[0], values[index.data.astype(int)])
    return to_node(values[0]) if (values == values[0]).all() else Node("lookup", (index,), values)


def find_bin(value: Node, edges: ArrayLike) -> Node:
    """Return the number of the ascending `edges` that are below `value`, which is not missing."""
    sorted_edges = np.asarray(edges, np.float64)
    if value.operator == "constant":
        return to_node(float(np.searchsorted(sorted_edges, value.data)))
    if value.operator == "lookup":
        return look_up(value.arguments[0], np.searchsorted(sorted_edges, value.data))
    return Node("bin", (value,), sorted_edges) if len(sorted_edges) else to_node(0)


def where(condition: Node, if_true: Operand, if_false: Operand) -> Node:
    """Return `if_true` where `condition` holds, and otherwise `if_false`."""
    if condition.operator == "constant":
        return to_node(if_true if condition.data else if_false)
    node = apply("where", condition, if_true, if_false)
    if node.operator == "where" and condition.operator == "lookup":  # which is a number in SQL
        return Node("where", (Node("less", (to_node(0), condition)), *node.arguments[1:]))
    return node


def fill_missing(source: Node, fill: Operand, value: Operand) -> Node:
    """Return `fill` where `source` is missing, and otherwise `value`."""
    return where(apply("is_missing", source), fill, value)


def combine(operator: str, operands: Iterable[Operand]) -> Node:
    """Apply the associative `operator` to one or more `operands`."""
    nodes = list(map(to_node, operands))
    while len(nodes) > 1:
        groups = batched(nodes, MAX_ARGUMENTS, strict=False)
        nodes = [apply(operator, *group) if group[1:] else group[0] for group in groups]
    return nodes[0]


def add_all(operands: Iterable[Operand]) -> Node:
    """Return the sum of `operands`, with one term for the constants and one for each index."""
    terms: list[Node] = []
    foldable: dict[tuple[Node, ...], list[Node]] = {}
    for node in map(to_node, operands):
        if node.operator in ("constant", "lookup"):
            foldable.setdefault(node.arguments, []).append(node)
        else:
            terms.append(node)
    for group in foldable.values():
        total = combine("add", group)
        if total.operator != "constant" or total.data:
            terms.append(total)
    return combine("add", terms or [0])


def clip(value: Node, low: float = -math.inf, high: float = math.inf) -> Node:
    """Return `value` within `low` and `high`, either of which may be infinite."""
    value = apply("maximum", value, low) if low > -math.inf else value
    return apply("minimum", value, high) if high < math.inf else value


def list_variables(outputs: Sequence[Node]) -> list[Node]:
    """Return the nodes that are computed once and named, each after those that it depends on."""
    ordered: dict[Node, None] = {}
    use_counts = Counter(outputs)

    def visit(node: Node) -> None:
        if node not in ordered:
            for argument in node.arguments:
                use_counts[argument] += 2 if node.operator in _REPEATING_OPERATORS else 1
                visit(argument)
            ordered[node] = None

    for output in outputs:
        visit(output)
    variables: list[Node] = []
    depths: dict[Node, int] = {}
    for node in ordered:
        depths[node] = 1 + max((depths[argument] for argument in node.arguments), default=0)
        is_named = use_counts[node] > 1 or depths[node] > MAX_INLINE_DEPTH
        if node.operator == "input" or (is_named and node.operator != "constant"):
            variables.append(node)
            depths[node] = 0
    return variables
