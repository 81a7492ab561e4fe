"""`fitpath export`: writes a logged model as a Python module or as a SQL query."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from fitpath.cli.model_options import check_output_path, override_threshold
from fitpath.inference.errors import InputError
from fitpath.jobs import interrupts
from fitpath.report.text import format_name_list, shorten_name
from fitpath.tracking.model_lookup import download_model
from fitpath.tracking.store import TrackingStore
from fitpath.tracking.tracker import Tracker, start_tracking_process

if TYPE_CHECKING:
    from fitpath.export.checked import Export

_SQL_FLAGS = {"dialect": "dialect", "table": "table", "schema": "schema", "keep": "kept_columns"}


def run_command(options: Namespace) -> None:
    """Exports the model `options.run` to `options.output`, if the export passes its check."""
    path = options.output.expanduser()
    sql_options = _collect_sql_options(options, path)
    store = TrackingStore.resolve_existing(options.tracking_uri)
    with TemporaryDirectory(prefix="fitpath-") as directory, start_tracking_process() as process:
        download = Tracker.open(store, process).submit(download_model, options.run, Path(directory))
        with interrupts.defer_signals():
            from fitpath.export.checked import export_python, export_sql
            from fitpath.export.sql import SqlOptions
            from fitpath.reading.write import open_atomically

        model = download.result()
        predictor = override_threshold(model.load_predictor(), options.threshold)
    is_sql = path.suffix.lower() == ".sql"
    export = (
        export_sql(predictor, SqlOptions(**sql_options)) if is_sql else export_python(predictor)
    )
    with open_atomically(path) as file:
        size = file.write(export.source.encode())
    print(f"Wrote {path} ({size / 1000:,.0f} kB), from {model.description}.")
    print(*_format_notes(export, is_sql), sep="\n")
    if is_sql and not options.keep:
        print("A database may return the rows in any order: add --keep COLUMN to copy a key.")


def _format_notes(export: Export, is_sql: bool) -> Iterator[str]:
    yield f"It reads {format_name_list([column.name for column in export.inputs]) or 'no column'}."
    for column in export.inputs:
        if column.kind == "date" and column.zone:
            name = shorten_name(column.name)
            yield f"Give '{name}' as local time in {column.zone}, without a zone."
    yield f"It returns {format_name_list(export.output_names)}."
    yield (
        f"Checked {'in SQLite ' * is_sql}on {export.checked_row_count:,} generated rows: the "
        f"largest relative difference from `fitpath predict` is {export.largest_difference:.1g}."
    )


def _collect_sql_options(options: Namespace, path: Path) -> dict[str, Any]:
    """Validates the output `path`, and returns the fields of SqlOptions that flags have set."""
    if path.suffix.lower() not in (".py", ".sql"):
        raise InputError(f"-o must end in .py or .sql, which selects the language, unlike {path}.")
    check_output_path(path)
    given = {flag: value for flag in _SQL_FLAGS if (value := getattr(options, flag)) is not None}
    if given and path.suffix.lower() == ".py":
        raise InputError(f"--{next(iter(given))} applies to SQL: use -o {path.stem}.sql.")
    return {_SQL_FLAGS[flag]: value for flag, value in given.items()}
