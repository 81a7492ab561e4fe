"""`fitpath predict`: writes a table's rows with a logged model's predictions beside them."""

import os
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, fields
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from fitpath.cli.model_options import (
    check_argument_order,
    check_output_path,
    override_threshold,
    replace_keys_with_flags,
)
from fitpath.cli.terminal import announce_compilation, open_progress_bar
from fitpath.inference.errors import InputError
from fitpath.jobs import interrupts
from fitpath.reading.location import get_file_name, is_url
from fitpath.report.text import find_unused_name, format_name_list, shorten_name
from fitpath.tracking.model_lookup import download_model
from fitpath.tracking.store import TrackingStore
from fitpath.tracking.tracker import Tracker, preload_modules, start_tracking_process

if TYPE_CHECKING:
    import pandas as pd

    from fitpath.inference.predictor import Predictor

PREDICTION_MODULES = ("fitpath.inference.explanation", "fitpath.reading.load")


@dataclass
class _Statistics:
    row_count: int = 0
    flagged_row_count: int = 0
    effect_scale: str = ""
    flagged_counts_by_column: Counter[str] = field(default_factory=Counter)
    renamed_columns: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def run_command(options: Namespace) -> None:
    """Predicts `options.table` with the model `options.run`, without modifying the store."""
    check_argument_order(options)
    output_path = _resolve_output_path(options.table, options.output)
    status_stream = sys.stderr if _is_standard_output(output_path) else sys.stdout
    store = TrackingStore.resolve_existing(options.tracking_uri)
    with TemporaryDirectory(prefix="fitpath-") as directory, start_tracking_process() as process:
        download = Tracker.open(store, process).submit(download_model, options.run, Path(directory))
        with interrupts.defer_signals():
            from fitpath.reading.write import write_csv

            preload_modules(*PREDICTION_MODULES)  # during the download
        model = download.result()
        statistics = _Statistics()
        try:
            predictor = override_threshold(model.load_predictor(), options.threshold)
            write_csv(_predict_blocks(predictor, options, statistics), output_path)
        except InputError as error:
            raise InputError(replace_keys_with_flags(str(error))) from None
    print(
        f"Wrote {statistics.row_count:,} predictions to {output_path}, from {model.description}.",
        *_format_notes(predictor, statistics),
        sep="\n",
        file=status_stream,
    )


def _resolve_output_path(table: str, requested_path: Path | None) -> Path:
    default_path = Path(f"{Path(get_file_name(table)).stem}-predictions.csv")
    path, input_path = (requested_path or default_path).expanduser(), Path(table).expanduser()
    if not is_url(table) and input_path.exists() and path.exists() and path.samefile(input_path):
        raise InputError(f"Writing to {path} would overwrite the input: give -o another name.")
    check_output_path(path)
    if path.suffix.lower() in (".parquet", ".xlsx", ".xls", ".tsv"):
        raise InputError(f"Predictions are written as CSV: use -o {path.with_suffix('.csv')}.")
    return path


def _is_standard_output(path: Path) -> bool:
    with suppress(OSError):
        return os.path.samestat(path.stat(), os.fstat(1))
    return False


def _predict_blocks(
    predictor: Predictor, options: Namespace, statistics: _Statistics
) -> Iterator[pd.DataFrame]:
    import pandas as pd

    from fitpath.inference.explanation import describe_effect_scale, explain_rows
    from fitpath.reading.load import ReadOptions, read_for_prediction

    read_options = ReadOptions(**{f.name: getattr(options, f.name) for f in fields(ReadOptions)})
    column_names = [column.name for column in predictor.columns]
    with announce_compilation(), open_progress_bar() as progress:
        for cells, x in read_for_prediction(
            options.table, predictor.columns, read_options, statistics.notes.append
        ):
            details = predictor.predict_details(x)
            if options.explain:
                details |= explain_rows(predictor, x)
            statistics.renamed_columns = {
                name: find_unused_name(name, {*cells, *details})
                for name in details
                if name in cells
            }
            flagged_cells = predictor.encoding.find_outside_cells(x)
            flagged_counts = zip(column_names, flagged_cells.sum(axis=0), strict=True)
            statistics.flagged_counts_by_column += Counter(dict(flagged_counts))
            statistics.flagged_row_count += int(details["outside_range"].sum())
            statistics.row_count += len(x)
            outputs = pd.DataFrame(details, index=cells.index)
            yield pd.concat([cells.rename(columns=statistics.renamed_columns), outputs], axis=1)
            progress("rows", statistics.row_count, 0)
    if options.explain:
        statistics.effect_scale = describe_effect_scale(predictor)


def _format_notes(predictor: Predictor, statistics: _Statistics) -> Iterator[str]:
    if len(predictor.classes) == 2:
        label = shorten_name(str(predictor.classes[predictor.positive]))
        yield f"The threshold on the probability of '{label}' is {predictor.threshold:.4g}."
    if statistics.effect_scale:
        yield f"The effect_ columns of each row sum to {statistics.effect_scale}."
    yield from map(replace_keys_with_flags, statistics.notes)
    for old_name, new_name in statistics.renamed_columns.items():
        yield f"The input column '{old_name}' is written as '{new_name}'."
    if statistics.flagged_row_count:
        counts = statistics.flagged_counts_by_column.most_common()
        columns = format_name_list([f"{shorten_name(name)} ({count:,})" for name, count in counts])
        yield (
            "Rows outside the training range, marked in outside_range: "
            f"{statistics.flagged_row_count:,}. They have a value, a level or a missing value that "
            f"training does not cover in {columns}."
        )
