"""`fitpath compare`: prints leaderboards, and writes them as an HTML report."""

from argparse import Namespace

from fitpath.cli.terminal import open_tracker
from fitpath.inference.errors import InputError
from fitpath.tracking.filesystem import check_writable
from fitpath.tracking.results import compare_runs
from fitpath.tracking.store import TrackingStore


def run_command(options: Namespace) -> None:
    """Compares `options.runs`, or the default experiment, without modifying the store."""
    output_directory = options.output.expanduser()
    if output_directory.is_file():
        raise InputError(f"-o must name a directory for the report; {output_directory} is a file.")
    check_writable(output_directory, "the output directory")
    tracker = open_tracker(TrackingStore.resolve_existing(options.tracking_uri))
    print(tracker.call(compare_runs, options.runs or [tracker.store.experiment], output_directory))
    print(f"\nReport:  {output_directory / 'report.html'}")
