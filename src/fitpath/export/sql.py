"""Generating one SELECT: a chain of stages, each of which computes some of the variables."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from sqlglot import ErrorLevel, exp

from fitpath.export.description import Description
from fitpath.export.graph import Node, Split, Tree
from fitpath.export.inputs import describe_input
from fitpath.export.sql_expressions import ExpressionBuilder, Sql
from fitpath.export.sql_inputs import CellReader
from fitpath.inference.errors import InputError

# The limits of each database's default build. DuckDB has none, but is checked in SQLite.
MAX_COLUMNS = {"sqlite": 2000, "postgres": 1664, "duckdb": 2000}
MAX_POSTGRES_NAME_BYTES = 63
MAX_TREE_DEPTH = 100
MAX_SPLITS = 100_000  # about 20 MB of SQL; the time and memory of planning grow with it
_DIALECT_NOTES = {
    "sqlite": "SQLite.",
    "postgres": "PostgreSQL. Run SET jit = off first: compiling it takes longer than running it.",
    "duckdb": "DuckDB.",
}
_ADVICE = "Export it as Python instead (-o model.py), or train a smaller model."


@dataclass(frozen=True)
class SqlOptions:
    """The `dialect`, the `table` to read in `schema`, and its columns to copy to the result."""

    dialect: str = "sqlite"
    table: str = "input"
    schema: str = ""
    kept_columns: Sequence[str] = ()


def generate_sql(description: Description, options: SqlOptions) -> str:
    """Return a SELECT that computes `description`. Raises InputError if the dialect cannot."""
    _check_names(description, options)
    _check_trees(description.variables + [output.node for output in description.outputs])
    names = {node: f"v{index}" for index, node in enumerate(description.variables)}
    builder = ExpressionBuilder(options.dialect, names)
    kept = {f"kept{index}": name for index, name in enumerate(options.kept_columns)}
    stages = _build_stages(description, builder, kept)
    if (width := max(map(len, stages))) > MAX_COLUMNS[options.dialect]:
        raise InputError(
            f"This model is too large for SQL: it needs {width:,} columns at once, and the limit "
            f"for {options.dialect} is {MAX_COLUMNS[options.dialect]:,}. {_ADVICE}"
        )

    source = exp.Table(
        this=_quote(options.table),
        db=_quote(options.schema) if options.schema else None,
        alias=exp.TableAlias(this=exp.to_identifier("source")),
    )
    prefix = "step" if options.table.lower().startswith("stage") else "stage"
    # OFFSET 0, or MATERIALIZED in DuckDB, keeps the planner from merging the stages. It would copy
    # each variable's definition to every use, which grows exponentially.
    ctes, is_duckdb = [], options.dialect == "duckdb"
    for index, columns in enumerate(stages):
        stage = exp.Select(expressions=columns or [exp.convert(1)]).from_(source, copy=False)
        if not is_duckdb:
            stage.offset(0, copy=False)
        source = exp.Table(this=exp.to_identifier(f"{prefix}{index}"))
        alias = exp.TableAlias(this=source.this.copy())
        ctes.append(exp.CTE(this=stage, alias=alias, materialized=is_duckdb or None))
    results: list[Sql] = [_alias(exp.column(alias), name, True) for alias, name in kept.items()]
    for name, node, labels in description.outputs:
        value = builder.build_label(node, labels) if labels else builder.build(node)
        results.append(_alias(builder.freeze(value), name, True))
    query = exp.Select(expressions=results, with_=exp.With(expressions=ctes))
    text = query.from_(source, copy=False).sql(
        options.dialect,
        copy=False,
        pretty=True,
        max_text_width=sys.maxsize,
        unsupported_level=ErrorLevel.RAISE,
    )
    return f"-- A model exported by fitpath, for {_DIALECT_NOTES[options.dialect]}\n{text}\n"


def _build_stages(
    description: Description, builder: ExpressionBuilder, kept: dict[str, str]
) -> list[list[Sql]]:
    """Return each stage's columns: its own variables, and the earlier ones that are still used."""
    names = builder.names
    readers = {
        node: CellReader(builder, describe_input(column), names[node])
        for node, column in description.inputs.items()
    }
    first_stage: dict[str, Sql] = {alias: _build_source_column(x) for alias, x in kept.items()}
    for node, column in description.inputs.items():
        first_stage |= readers[node].build_first_stage(_build_source_column(column.name))

    def find_dependencies(nodes: Iterable[Node]) -> Iterator[Node]:
        for node in nodes:
            yield from [node] if node in names else find_dependencies(node.arguments)

    first_indices: dict[Node, int] = {}  # of the stages that select each variable
    last_indices: dict[Node, int] = {}
    for node in description.variables:
        dependencies = set(find_dependencies(node.arguments))
        index = max((first_indices[dependency] for dependency in dependencies), default=0)
        first_indices[node] = last_indices[node] = index + 1
        last_indices |= {x: max(last_indices[x], index) for x in dependencies}
    last_index = max(first_indices.values(), default=0)
    outputs = [output.node for output in description.outputs]
    last_indices |= dict.fromkeys(find_dependencies(outputs), last_index)

    stages = [[_alias(value, alias) for alias, value in first_stage.items()]]
    stages += [[exp.column(alias) for alias in kept] for _ in range(last_index)]
    for node, index in first_indices.items():
        value = readers[node].build_value() if node in readers else builder.define(node)
        stages[index].append(_alias(builder.freeze(value), names[node]))
        for stage in stages[index + 1 : last_indices[node] + 1]:
            stage.append(exp.column(names[node]))
    return stages


def _quote(name: str) -> exp.Identifier:
    return exp.Identifier(this=name, quoted=True)


def _alias(value: Sql, name: str, is_quoted: bool = False) -> Sql:
    return exp.Alias(this=value, alias=exp.Identifier(this=name, quoted=is_quoted))


def _build_source_column(name: str) -> Sql:
    # Without the table's alias, SQLite would read the name of an absent column as a string.
    return exp.Column(this=_quote(name), table=exp.to_identifier("source"))


def _check_names(description: Description, options: SqlOptions) -> None:
    inputs = [column.name for column in description.inputs.values()]
    outputs = [*options.kept_columns, *(output.name for output in description.outputs)]
    levels = [level for column in description.inputs.values() for level in column.levels]
    if not all((options.table, *inputs, *outputs)):
        raise InputError("SQL needs a name for the table and for each column, but one is empty.")
    for text in (*inputs, *outputs, *levels):
        if "\0" in text:
            raise InputError(f"SQL cannot hold the NUL character in {text!r}. {_ADVICE}")
    is_postgres = options.dialect == "postgres"
    for names in (inputs, outputs):
        seen: dict[bytes, str] = {}
        for name in names:
            key = name.encode()[:MAX_POSTGRES_NAME_BYTES] if is_postgres else name.encode().lower()
            if key in seen:
                raise InputError(
                    f"The columns '{seen[key]}' and '{name}' would have the same name in "
                    f"{options.dialect}. Rename one, or export the model as Python (-o model.py)."
                )
            seen[key] = name


def _check_trees(roots: Sequence[Node]) -> None:
    nodes, pending = set(roots), list(roots)
    while pending:
        arguments = set(pending.pop().arguments) - nodes
        nodes |= arguments
        pending += arguments
    level: list[Tree] = [t for node in nodes if node.operator == "tree_sum" for t in node.data]
    level += [tree for node in nodes if node.operator == "tree_median" for tree, _ in node.data]
    split_count = depth = 0
    while splits := [tree for tree in level if isinstance(tree, Split)]:
        split_count, depth = split_count + len(splits), depth + 1
        level = [child for split in splits for child in (split.left, split.right)]
    limits = {"splits": (split_count, MAX_SPLITS), "levels": (depth, MAX_TREE_DEPTH)}
    for noun, (count, limit) in limits.items():
        if count > limit:
            raise InputError(
                f"This model is too large for SQL: its trees have {count:,} {noun}, and the limit "
                f"is {limit:,}. {_ADVICE}"
            )
