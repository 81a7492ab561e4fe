"""`fitpath figures`: renders the figures of runs that have only charts.json, as in a sweep."""

from argparse import Namespace

from fitpath.cli.terminal import open_progress_bar, open_tracker
from fitpath.report.text import format_count
from fitpath.tracking.filesystem import check_writable
from fitpath.tracking.results import find_fitted_run_ids, log_figures
from fitpath.tracking.runs import repair_store
from fitpath.tracking.store import TrackingStore


def run_command(options: Namespace) -> None:
    """Logs the figures of `options.runs`, and also writes them under `options.output`."""
    output_directory = options.output and options.output.expanduser()
    if output_directory:
        check_writable(output_directory, "the output directory")
    tracker = open_tracker(TrackingStore.resolve_existing(options.tracking_uri))
    tracker.call(repair_store)
    run_ids = tracker.call(find_fitted_run_ids, options.runs)
    with open_progress_bar() as progress:
        for completed, run_id in enumerate(run_ids, 1):
            tracker.call(log_figures, run_id, output_directory and output_directory / run_id)
            progress("runs", completed, len(run_ids))
    copies = f", and wrote them to {output_directory}" if output_directory else ""
    print(f"Logged the figures of {format_count(len(run_ids), 'run')}{copies}.")
