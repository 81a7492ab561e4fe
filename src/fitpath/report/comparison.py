"""Leaderboards as files: a CSV table, figures, and one self-contained HTML page."""

import math
import re
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path

from fitpath.reading.write import write_csv
from fitpath.report import page, sweep_plots
from fitpath.report.charts import write_figures
from fitpath.report.leaderboard import TIE_NOTE, Leaderboard, LeaderboardEntry, RunSummary
from fitpath.report.page import render_details, render_row, render_table
from fitpath.report.text import format_status
from fitpath.settings.validation import CLASSIFICATION_METRICS, REGRESSION_METRICS

MAX_PLOTTED_BOARDS = 4
MAX_EXPANDED_ROWS = 25
FOOTER = (
    "± gives one standard error over the folds. Runs are ranked together only if they share "
    "their data, folds and metric."
)


def write_comparison(
    boards: Sequence[Leaderboard], output_directory: Path, best_report: str = ""
) -> None:
    """Write leaderboard.csv, report.html and figures/ for `boards` into `output_directory`.

    The page ends with the content of `best_report`, which is the best run's report.html.
    """
    plots = {
        _format_prefix(index) + name: plot
        for index, board in enumerate(boards[:MAX_PLOTTED_BOARDS])
        for name, plot in sweep_plots.build_plots(board)
    }
    output_directory.mkdir(parents=True, exist_ok=True)
    _remove_previous_figures(output_directory)
    figures = write_figures(plots, output_directory / "figures") if plots else {}
    write_csv([_tabulate_boards(boards)], output_directory / "leaderboard.csv")
    report = render_report(boards, figures, best_report)
    (output_directory / page.REPORT_FILE).write_text(report, encoding="utf-8")


def render_report(
    boards: Sequence[Leaderboard], figures: Mapping[str, bytes], best_report: str = ""
) -> str:
    """Return the HTML page of `boards` and `best_report`, with the PNGs in `figures` embedded.

    A figure belongs to the first board unless its name has a prefix such as "board2_".
    """
    remaining = dict(figures)
    sections = []
    for index in reversed(range(len(boards))):
        names = [name for name in remaining if name.startswith(_format_prefix(index))]
        board_figures = {name: remaining.pop(name) for name in names}
        sections.append(_render_board(boards[index], board_figures))
    sections.reverse()
    if best_report:
        sections.append(f"<section><h1>The best run</h1>{page.extract_body(best_report)}</section>")
    return page.render_page("Model comparison", "\n".join(sections), FOOTER)


def _remove_previous_figures(output_directory: Path) -> None:
    """Delete the figures that an existing report embeds. Other files may be the user's."""
    if (report := output_directory / page.REPORT_FILE).is_file():
        for name in re.findall(rb'<img alt="([\w.]+)" src="data:image/png', report.read_bytes()):
            (output_directory / "figures" / f"{name.decode()}.png").unlink(missing_ok=True)


def _format_prefix(board_index: int) -> str:
    return f"board{board_index + 1}_" if board_index else ""


def _tabulate_boards(boards: Sequence[Leaderboard]) -> dict[str, list[object]]:
    runs = [entry.run for board in boards for entry in board.entries]
    varying_keys, _ = _partition_keys(runs)
    metrics = (*REGRESSION_METRICS, *CLASSIFICATION_METRICS)
    names = [f"{split}_{metric}" for split in ("val", "test") for metric in metrics]
    score_names = [name for name in names if any(name in run.metrics for run in runs)]
    rows = [
        {
            "board": index + 1,
            "rank": entry.rank or None,
            "name": entry.run.name,
            "metric": board.metric,
            "validation": entry.run.score,
            "standard_error": entry.standard_error,
            "behind_best": entry.gap,
            "behind_best_se": entry.gap_error,
            "as_good_as_best": None if math.isnan(entry.gap_error) else entry.is_tied,
            "baseline": board.baseline,
            "test": entry.run.test_score,
            "status": format_status(entry.run.status),
            "run_id": entry.run.run_id,
            **{name: entry.run.metrics.get(name) for name in score_names},
            **{key: entry.run.params.get(key) for key in varying_keys},
        }
        for index, board in enumerate(boards)
        for entry in board.entries
    ]
    return {name: [row[name] for row in rows] for name in (rows[0] if rows else ["board"])}


def _partition_keys(runs: Sequence[RunSummary]) -> tuple[list[str], list[str]]:
    """Return the parameter keys whose values differ between `runs`, and the constant ones."""
    keys = sorted({key for run in runs for key in run.params})
    varying = [key for key in keys if len({run.params.get(key) for run in runs}) > 1]
    return varying, [key for key in keys if key not in varying]


def _render_board(board: Leaderboard, figures: Mapping[str, bytes]) -> str:
    header_cells, *body_cells = board.format_rows()
    header = render_row("th", [*header_cells, "run id"])
    rows = [
        render_row("td", [*cells, entry.run.run_id], _get_row_class(entry))
        for cells, entry in zip(body_cells, board.entries, strict=False)
    ]
    baseline = [render_row("td", [*cells, ""], "unranked") for cells in body_cells[len(rows) :]]
    parts = []
    if best := board.best:
        link = f'<a href="#{escape(best.run_id)}">Its run id and settings</a>'
        parts.append(f'<p class="verdict">{escape(board.format_verdict())} {link}</p>')
    parts.append(f"<h2>{escape(board.format_title())}</h2>")
    parts.append(render_table("runs", [header, *rows[:MAX_EXPANDED_ROWS], *baseline]))
    if collapsed := rows[MAX_EXPANDED_ROWS:]:
        table = render_table("runs", [header, *collapsed])
        parts.append(render_details(f"The other {len(collapsed):,}", table))
    if board.best:
        parts.append(f'<p class="small">{TIE_NOTE} Test scores play no part in the ranking.</p>')
    parts.append(f'<div class="figures">{page.render_images(figures)}</div>')
    if best:
        varying, constant = _partition_keys([entry.run for entry in board.entries])
        settings = [
            render_row("td", [key, best.params[key]], "best" if key in varying else "")
            for key in varying + constant
            if key in best.params
        ]
        # A link to an element inside <details> opens it.
        run_id = f'<p id="{escape(best.run_id)}">Run <code>{escape(best.run_id)}</code></p>'
        table = render_table("settings", settings)
        parts.append(render_details("The best run's settings", run_id + table))
    return f"<section>{''.join(parts)}</section>"


def _get_row_class(entry: LeaderboardEntry) -> str:
    return {0: "unranked", 1: "best"}.get(entry.rank, "tied" if entry.is_tied else "")
