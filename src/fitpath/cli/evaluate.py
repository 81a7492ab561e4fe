"""`fitpath evaluate`: scores a logged model on a labelled table, and logs that as a run."""

from argparse import Namespace
from dataclasses import asdict, fields, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

import fitpath
from fitpath.cli.model_options import check_argument_order, replace_keys_with_flags
from fitpath.cli.terminal import announce_compilation, get_local_artifact_path, open_progress_bar
from fitpath.cli.train import print_locations, print_output
from fitpath.inference.errors import InputError
from fitpath.jobs import interrupts
from fitpath.jobs.execute import RENDERING_MODULE
from fitpath.reading.location import is_url
from fitpath.report.page import REPORT_FILE
from fitpath.tracking import runs
from fitpath.tracking.model_lookup import DownloadedModel, download_model
from fitpath.tracking.origin import Origin, find_origin
from fitpath.tracking.record import RunDirectory, RunMetadata, Tag, get_owner_tags, get_timestamp
from fitpath.tracking.store import TrackingStore
from fitpath.tracking.tracker import Tracker, preload_modules, start_tracking_process

if TYPE_CHECKING:
    from fitpath.experiment.result import Result

EVALUATION_MODULES = ("fitpath.experiment.reevaluation", "fitpath.tracking.contents")


def run_command(options: Namespace) -> None:
    """Scores the model `options.run` on `options.table`. Bad input logs no run."""
    check_argument_order(options)
    store, start_time = TrackingStore.resolve_existing(options.tracking_uri), get_timestamp()
    with TemporaryDirectory(prefix="fitpath-") as directory, start_tracking_process() as process:
        tracker = Tracker.open(store, process)
        download = tracker.submit(download_model, options.run, Path(directory))
        with interrupts.defer_signals():
            preload_modules(*EVALUATION_MODULES)
        model = download.result()
        origin = tracker.call(find_origin, model)
        tracker = replace(tracker, store=TrackingStore(store.uri, origin.experiment))
        tracker.call(runs.connect)
        process.submit(preload_modules, RENDERING_MODULE)
        result, params = _evaluate_table(model, origin, options)
        tags = get_owner_tags() | origin.link_tags | {Tag.VERSION.value: fitpath.__version__}
        name = f"evaluation on {result.table.name}: {origin.name}"
        run_id = _log_result(
            result, RunMetadata(name, origin.experiment, params, tags, start_time), tracker
        )
        from fitpath.report.summary import format_summary

        print_output(format_summary(result))
        report_path = get_local_artifact_path(tracker, run_id, REPORT_FILE)
        print_locations({"Run id": run_id, "Report": report_path}, tracker)


def _evaluate_table(
    model: DownloadedModel, origin: Origin, options: Namespace
) -> tuple[Result, dict[str, str]]:
    """Returns the result, and the params of its run: the file, and how it was read."""
    from fitpath.experiment.profile import TrainingProfile
    from fitpath.experiment.reevaluation import evaluate_model
    from fitpath.reading.blocks import ReadOptions
    from fitpath.settings import TableSettings

    predictor = model.load_predictor()
    profile = TrainingProfile.load(model.directory) or TrainingProfile.reconstruct(
        predictor, origin.params, origin.metrics, origin.data_digest
    )
    flags = {field.name: getattr(options, field.name) for field in fields(ReadOptions)}
    path = options.table if is_url(options.table) else Path(options.table).expanduser().absolute()
    label = f"run {model.run_id}" if model.run_id else model.description
    try:
        data = TableSettings(path=str(path), target=predictor.target, **flags)
        with announce_compilation(), open_progress_bar() as progress:
            result = evaluate_model(predictor, profile, data, label, progress)
    except InputError as error:
        raise InputError(replace_keys_with_flags(str(error))) from None
    table = replace(result.table, notes=tuple(map(replace_keys_with_flags, result.table.notes)))
    changed = {key: value for key, value in flags.items() if value != asdict(ReadOptions())[key]}
    keys = {"path": table.source, "target": table.target, **changed}
    return replace(result, table=table), {f"data.{k}": str(value) for k, value in keys.items()}


def _log_result(result: Result, metadata: RunMetadata, tracker: Tracker) -> str:
    from fitpath.tracking.contents import write_result

    with interrupts.defer_signals():
        record = RunDirectory.create()
        try:
            record.write(write_result(result, metadata, record))
        except BaseException:
            record.remove()
            raise
        return tracker.confirm_upload(record, tracker.submit_upload(record, figures=True))
