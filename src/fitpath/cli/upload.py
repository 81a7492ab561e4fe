"""`fitpath upload`: logs the runs that were kept on disk when their store failed."""

from argparse import Namespace
from contextlib import suppress
from pathlib import Path

from fitpath.cli.terminal import open_tracker
from fitpath.inference.errors import InputError
from fitpath.tracking import runs
from fitpath.tracking.record import METADATA_FILE, RunDirectory, Tag
from fitpath.tracking.store import TrackingStore
from fitpath.tracking.tracker import UNSENT_DIRECTORY


def run_command(options: Namespace) -> None:
    """Uploads and deletes each record. An invalid record is reported after the others."""
    directories = options.directories or [Path(UNSENT_DIRECTORY)]
    records = [record for directory in directories for record in _find_records(directory)]
    errors = []
    for record in records:
        try:
            metadata = record.read()
        except InputError as error:
            errors.append(f"{error} Delete that directory.")
            continue
        tracker = open_tracker(TrackingStore.resolve(options.tracking_uri, metadata.experiment))
        tracker.call(runs.connect)
        run_id = tracker.call(runs.upload_run, record, figures=Tag.PARENT not in metadata.tags)
        print(f"Uploaded '{metadata.name}' as run {run_id}.")
        record.remove()
        if record.path.parent.name == UNSENT_DIRECTORY:
            with suppress(OSError):  # it holds other records
                record.path.parent.rmdir()
    if errors:
        raise InputError("\n".join(errors))


def _find_records(directory: Path) -> list[RunDirectory]:
    """The record at `directory`, or those in it. A hidden one is an interrupted copy."""
    paths = [*directory.glob(METADATA_FILE)] or sorted(directory.glob(f"[!.]*/{METADATA_FILE}"))
    if not paths:
        raise InputError(f"There are no runs to upload in '{directory}'.")
    return [RunDirectory(path.parent.absolute()) for path in paths]
