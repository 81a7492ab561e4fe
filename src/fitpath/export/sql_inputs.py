"""Reading cells in SQL, whatever their column's type, as `runtime.read_cell` does in Python."""

from collections.abc import Mapping
from typing import Any

from sqlglot import exp

from fitpath.export import runtime
from fitpath.export.sql_expressions import ExpressionBuilder, Sql, build_text

_WHITESPACE = " \t\r\n\N{NO-BREAK SPACE}\N{IDEOGRAPHIC SPACE}"

# :cell is the column itself, and :text is its trimmed text. The templates `number` and `days`
# give NULL for what they cannot read, unless the database raises an error itself.
_COMMON_TEMPLATES = {
    "text": "TRIM(CAST(:cell AS TEXT), :whitespace)",
    "folded": "LOWER(REPLACE(REPLACE(REPLACE(:text, :nbsp, ' '), '  ', ' '), '  ', ' '))",
    "is_formatted": "LTRIM(:text, :format_characters) = ''",
}
_TEMPLATES = {
    # SQLite has no regular expressions, and casts any text to a number without an error. But a
    # comparison with a number converts only well-formed text.
    "sqlite": {
        "is_text": "TYPEOF(:cell) = 'text'",
        "is_code": """RTRIM(:text, '0123456789') = ''
            AND (:text GLOB '0?*' OR LENGTH(:text) > 15)""",
        "number": """CASE
            WHEN ABS(CAST(:cell AS REAL)) > 1.7976931348623157e308 THEN NULL
            WHEN TYPEOF(:cell) IN ('integer', 'real') THEN CAST(:cell AS REAL)
            WHEN CAST(:text AS REAL) = :text OR CAST(:text AS INTEGER) = :text
            THEN CAST(:text AS REAL) END""",
        "days": """CASE
            WHEN DATE(SUBSTRING(:text, 1, 10), '+0 days') = SUBSTRING(:text, 1, 10) AND (
                LENGTH(:text) = 10
                OR SUBSTRING(:text, 11) GLOB '[ T][0-2][0-9]:[0-5][0-9]*'
                AND SUBSTRING(:text, 12, 2) < '24' AND LENGTH(:text) <= 26
                AND (
                    LENGTH(:text) = 16 OR SUBSTRING(:text, 17) GLOB ':[0-5][0-9]'
                    OR RTRIM(SUBSTRING(:text, 17), '0123456789') GLOB ':[0-5][0-9].'
                )
            ) THEN (
                UNIXEPOCH(SUBSTRING(:text, 1, 19)) * 1e6
                + ROUND(CAST(SUBSTRING(:text, 20) AS REAL) * 1e6)
            ) / 86400e6 END""",
    },
    "postgres": {
        "is_text": "CAST(PG_TYPEOF(:cell) AS TEXT) IN ('text', 'character varying', 'character')",
        "is_code": ":text ~ :code_pattern",
        "number": "CASE WHEN :text ~ :number_pattern THEN CAST(:text AS DOUBLE PRECISION) END",
        "days": """CASE WHEN :text ~ :date_pattern THEN
            CAST(EXTRACT(EPOCH FROM CAST(:text AS TIMESTAMP)) * 1000000 AS DOUBLE PRECISION)
            / 86400e6 END""",
    },
    "duckdb": {
        "is_text": "TYPEOF(:cell) = 'VARCHAR'",
        "is_code": "REGEXP_MATCHES(:text, :code_pattern)",
        "number": """CASE WHEN REGEXP_MATCHES(:text, :number_pattern)
            AND ISFINITE(TRY_CAST(:text AS DOUBLE)) THEN CAST(:text AS DOUBLE) END""",
        "days": """CASE WHEN REGEXP_MATCHES(:text, :date_pattern)
            THEN EPOCH_US(TRY_CAST(:text AS TIMESTAMP)) / 86400e6 END""",
    },
}
_STRINGS = {
    "whitespace": _WHITESPACE,
    "nbsp": "\N{NO-BREAK SPACE}",
    "format_characters": runtime.FORMAT_CHARACTERS,
    "code_pattern": f"^{runtime.CODE_PATTERN}$",
    "number_pattern": f"^{runtime.NUMBER_PATTERN}$",
    "date_pattern": f"^{runtime.DATE_PATTERN}$",
}


class CellReader:
    """Reads the column that `rules` describes, in two stages of a query.

    The first stage selects `build_first_stage`, under aliases that start with `name`, from which
    the second computes `build_value`.
    """

    def __init__(self, builder: ExpressionBuilder, rules: Mapping[str, Any], name: str) -> None:
        self._builder, self._rules, self._name = builder, rules, name
        self._cell, self._text = exp.column(f"{name}_cell"), exp.column(f"{name}_text")

    def build_first_stage(self, cell: Sql) -> dict[str, Sql]:
        """Return the expressions, by alias, that the second stage needs of the source's `cell`."""
        text = self._fill("text", cell=cell)
        columns = {self._cell.name: cell, self._text.name: text}
        if self._rules.get("folded_levels"):
            columns[f"{self._name}_folded"] = self._fill("folded", text=text)
        return columns

    def build_value(self) -> Sql:
        """Return the parsed cell: a double, or NULL if it is missing; otherwise an error."""
        builder, rules, kind = self._builder, self._rules, self._rules["kind"]
        expected = runtime.EXPECTED_CELLS[kind]
        if kind == "category":
            value = self._build_level()
        elif kind == "boolean":
            bits = self._build_mapping(self._fill("number"), {0: 0, 1: 1}, None)
            value = self._build_mapping(exp.Lower(this=self._text.copy()), rules["words"], bits)
        elif kind == "date":
            value = self._fill("days")
        elif kind == "time":
            text = builder.fill_template("('1970-01-01 ' || :text)", text=self._text)
            value = self._fill("days", text=text)
        elif rules["has_decimal_comma"]:
            template = "CASE WHEN NOT (:is_text AND :text LIKE '%.%') THEN :number END"
            parts = {"is_text": self._fill("is_text"), "number": self._fill("number")}
            value = builder.fill_template(template, text=self._text, **parts)
            expected = "a typed number"
        else:
            value = self._fill("number")
        message = f"The column {rules['name']} needs {expected}, not "
        return builder.fill_template(
            "CASE WHEN NOT :is_marker THEN COALESCE(CAST(:value AS DOUBLE), :failure) END",
            is_marker=self._text.isin(*map(build_text, rules["missing"])),  # NULL stays NULL
            value=value,
            failure=builder.build_failure(message, self._text),
        )

    def _build_level(self) -> Sql:
        rules, unseen = self._rules, exp.convert(-1)
        folded = {
            key + period: index
            for period in (".", "")
            for key, index in rules["folded_levels"].items()
            if period or not key.endswith(".")
        }
        value = self._build_mapping(exp.column(f"{self._name}_folded"), folded, unseen)
        if rules["has_formats"]:
            number = self._fill("number")
            value = self._builder.fill_template(
                """CASE WHEN :is_code THEN -1 WHEN (:number) IS NOT NULL THEN :numeric_level
                WHEN NOT (:is_formatted) THEN :folded_level END""",
                is_code=self._fill("is_code"),
                number=number,
                numeric_level=self._build_mapping(number, rules["numeric_levels"], unseen),
                is_formatted=self._fill("is_formatted"),
                folded_level=value,
            )
        return self._build_mapping(self._text, rules["levels"], value)

    def _build_mapping(self, key: Sql, table: Mapping[Any, float], default: Sql | None) -> Sql:
        branches = [
            exp.If(
                this=build_text(x) if isinstance(x, str) else self._builder.build_number(x),
                true=exp.convert(int(value)),
            )
            for x, value in table.items()
        ]
        if not branches:
            return default or exp.Null()
        return exp.Case(this=key.copy(), ifs=branches, default=default and default.copy())

    def _fill(self, name: str, **values: Sql) -> Sql:
        template = (_COMMON_TEMPLATES | _TEMPLATES[self._builder.dialect])[name]
        strings: dict[str, Sql] = {key: build_text(x) for key, x in _STRINGS.items()}
        columns: dict[str, Sql] = {"cell": self._cell, "text": self._text}
        return self._builder.fill_template(template, **strings | columns | values)
