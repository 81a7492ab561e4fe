"""Generating a Python module: the source of `runtime`, followed by the model."""

import json
import math
from importlib.resources import files

import numpy as np

from fitpath.export.description import Description
from fitpath.export.graph import Node
from fitpath.export.inputs import describe_input

_INFIX_OPERATORS = {
    "add": " + ",
    "subtract": " - ",
    "multiply": " * ",
    "divide": " / ",
    "equal": " == ",
    "less": " < ",
    "less_equal": " <= ",
}
# {0} is the first argument, {arguments} is all of them, and {data} is the node's data.
_TEMPLATES = {
    "maximum": "max({arguments})",
    "minimum": "min({arguments})",
    "power": "math.pow({arguments})",
    "exp": "math.exp({0})",
    "log": "math.log({0})",
    "asinh": "math.asinh({0})",
    "floor": "({0} // 1)",  # math.floor rejects NaN
    "is_missing": "math.isnan({0})",
    "where": "({1} if {0} else {2})",
    "lookup": "{data}[int({0})]",
    "bin": "find_bin({data}, {0})",
    "tree_sum": "compute_tree_sum({data}, {arguments})",
    "tree_median": "compute_tree_median({data}, {arguments})",
    "fail": "raise_error({data}, {0})",
}
_ENTRY_POINT = '''
def predict(rows):
    """Return a dict of predictions for each dict in `rows`."""
    return predict_rows(rows, INPUTS, predict_row)
'''


def generate_python(description: Description) -> str:
    """Return the source of a module that computes `description`. Users' text is in literals."""
    names = {node: f"cells[{index}]" for index, node in enumerate(description.inputs)}
    tables: dict[str, str] = {}

    def render(node: Node) -> str:
        if node in names:
            return names[node]
        if node.operator == "constant":
            return repr(node.data) if math.isfinite(node.data) else f"float('{node.data}')"
        arguments = [render(argument) for argument in node.arguments]
        if node.operator in _INFIX_OPERATORS:
            return f"({_INFIX_OPERATORS[node.operator].join(arguments)})"
        table = ""
        if node.data is not None:
            encoded = json.dumps(node.data, separators=(",", ":"), default=np.ndarray.tolist)
            table = tables.setdefault(encoded, f"TABLE_{len(tables)}")
        template = _TEMPLATES[node.operator]
        return template.format(*arguments, arguments=", ".join(arguments), data=table)

    body: list[str] = []
    for node in description.variables:
        if node not in names:
            body.append(f"    v{len(body)} = {render(node)}")
            names[node] = f"v{len(body) - 1}"
    body.append("    return {")
    for name, node, labels in description.outputs:
        value = f"{labels!r}[int({render(node)})]" if labels else render(node)
        body.append(f"        {name!r}: {value},")
    lines = [
        files(__package__).joinpath("runtime.py").read_text(encoding="utf-8"),
        _ENTRY_POINT,
        "\ndef predict_row(cells):",
        *body,
        "    }\n\n",
        "INPUTS = [",
        *(f"    {describe_input(column)!r}," for column in description.inputs.values()),
        "]",
        *(f"{name} = load_table({encoded!r})" for encoded, name in tables.items()),
    ]
    return "\n".join(lines) + "\n"
