"""A run as a plain directory. Uploading that directory is the only way to finish a run."""

import html
import json
import re
import shutil
import socket
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import psutil

from fitpath.inference.errors import InputError
from fitpath.tracking.filesystem import (
    report_temporary_write_errors,
    report_write_errors,
    write_atomically,
)

type Series = dict[str, list[tuple[int, float]]]  # metric key -> (step, value) points

CHARTS_FILE = "charts.json"  # the artifact from which a run's figures are rendered
SUMMARY_FILE = "summary.txt"
METADATA_FILE = "run.json"


class Tag(StrEnum):
    """The keys of the tags that fitpath sets on runs."""

    PARENT = "mlflow.parentRunId"
    NOTE = "mlflow.note.content"
    ERROR = "fitpath.error"
    HOST = "fitpath.host"
    PROCESS = "fitpath.process"
    VERSION = "fitpath.version"
    CODE = "fitpath.code_digest"
    DATA = "fitpath.data_digest"
    SPLIT = "fitpath.split_digest"
    JOB = "fitpath.job"
    PLANNED_JOB = "fitpath.planned_job"  # only if the data or libraries were not those planned
    SWEEP = "fitpath.sweep"
    BEST = "fitpath.best_run_id"
    METRIC = "fitpath.metric"
    STATUS = "fitpath.status"
    SCORES = "fitpath.scores"
    TARGET = "fitpath.target"
    EVALUATED_RUN = "fitpath.evaluated_run_id"
    EVALUATED_MODEL = "fitpath.evaluated_model_id"


def escape_markdown(text: str) -> str:
    """`text` for Tag.NOTE, which MLflow's UI renders as Markdown."""
    return re.sub(r"[\\`*_\[\]~]", r"\\\g<0>", html.escape(text, quote=False))


def get_timestamp() -> int:
    """The current time, in milliseconds since the epoch."""
    return int(time.time() * 1000)


def get_process_identity(pid: int | None = None) -> str:
    """`PID:START_TIME`, which differs when `pid` is reused; empty if the process has exited."""
    try:
        process = psutil.Process(pid)
        if process.status() == psutil.STATUS_ZOMBIE:
            return ""
        # On Linux, create_time includes the boot time, which changes when the clock is set.
        boot_time = psutil.boot_time() if sys.platform == "linux" else 0
        return f"{process.pid}:{process.create_time() - boot_time:.2f}"
    except psutil.Error:
        return ""


def get_owner_tags() -> dict[str, str]:
    """The tags from which a later command detects that a RUNNING run's process has exited."""
    return {Tag.HOST: socket.gethostname(), Tag.PROCESS: get_process_identity()}


@dataclass(frozen=True)
class DatasetMetadata:
    """The table's name, the digest of its content, and its path or URL."""

    name: str
    digest: str
    source: str

    def to_dict(self) -> dict[str, str]:
        """The stored form."""
        return {"name": self.name, "digest": self.digest, "source": self.source}

    @classmethod
    def from_dict(cls, stored: dict[str, str]) -> DatasetMetadata:
        """The inverse of `to_dict`."""
        return cls(stored["name"], stored["digest"], stored["source"])


@dataclass(frozen=True)
class ModelMetadata:
    """What the MLmodel file needs: the pyfunc loader, the input columns and the output's type."""

    loader_module: str
    input_names: list[str]
    output_type: str

    def to_dict(self) -> dict[str, Any]:
        """The stored form."""
        return {
            "loader": self.loader_module,
            "inputs": self.input_names,
            "output": self.output_type,
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> ModelMetadata:
        """The inverse of `to_dict`."""
        return cls(stored["loader"], stored["inputs"], stored["output"])


@dataclass(frozen=True)
class RunMetadata:
    """All of a run except its files. Times are in milliseconds since the epoch."""

    name: str
    experiment: str
    params: dict[str, str]
    tags: dict[str, str]
    start_time: int = field(default_factory=get_timestamp)
    end_time: int = 0
    status: str = "RUNNING"
    metrics: dict[str, float] = field(default_factory=dict)
    series: Series = field(default_factory=dict)
    dataset: DatasetMetadata | None = None
    model: ModelMetadata | None = None

    def mark_ended(self, status: str, error: str = "") -> RunMetadata:
        """A copy with the terminal `status`, and with `error` as a tag and as the description."""
        tags: dict[str, str] = {Tag.ERROR: error, Tag.NOTE: escape_markdown(error)} if error else {}
        return replace(self, status=status, end_time=get_timestamp(), tags=self.tags | tags)

    def to_dict(self) -> dict[str, Any]:
        """The content of run.json. Records of earlier releases have these keys: never rename."""
        return {
            "name": self.name,
            "experiment": self.experiment,
            "params": self.params,
            "tags": self.tags,
            "start_time": self.start_time,
            "end_time": self.end_time,
            "status": self.status,
            "metrics": self.metrics,
            "series": self.series,
            "dataset": self.dataset.to_dict() if self.dataset else {},
            "model": self.model.to_dict() if self.model else {},
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> RunMetadata:
        """The inverse of `to_dict`."""
        return cls(
            name=stored["name"],
            experiment=stored["experiment"],
            params=stored["params"],
            tags=stored["tags"],
            start_time=stored["start_time"],
            end_time=stored["end_time"],
            status=stored["status"],
            metrics=stored["metrics"],
            series=stored["series"],
            dataset=DatasetMetadata.from_dict(stored["dataset"]) if stored["dataset"] else None,
            model=ModelMetadata.from_dict(stored["model"]) if stored["model"] else None,
        )


@dataclass(frozen=True)
class RunDirectory:
    """A run's record on disk: run.json, artifacts/ and model/. It is complete once run.json is."""

    path: Path

    @classmethod
    def create(cls) -> RunDirectory:
        """An empty record in the temporary directory."""
        with report_temporary_write_errors():
            record = cls(Path(mkdtemp(prefix="fitpath-")))
            record.artifacts.mkdir()
        return record

    @property
    def artifacts(self) -> Path:
        return self.path / "artifacts"

    @property
    def model(self) -> Path:
        return self.path / "model"

    def write(self, metadata: RunMetadata) -> None:
        """Writes `metadata` as run.json."""
        with report_temporary_write_errors():
            write_atomically(self.path / METADATA_FILE, json.dumps(metadata.to_dict()))

    def read(self) -> RunMetadata:
        """Reads run.json. Raises InputError if it is missing or invalid."""
        try:
            return RunMetadata.from_dict(json.loads((self.path / METADATA_FILE).read_bytes()))
        except OSError, ValueError, TypeError, KeyError:
            raise InputError(
                f"{self.path} is not a complete run: its {METADATA_FILE} is missing or invalid."
            ) from None

    def write_run_id(self, run_id: str) -> None:
        """Records the run that was created for this record, so that a retry finishes that run."""
        with report_write_errors(self.path, "the run's directory"):
            write_atomically(self.path / "run_id", run_id)

    def read_run_id(self) -> str:
        """The id given to `write_run_id`, or an empty string."""
        path = self.path / "run_id"
        return path.read_text() if path.exists() else ""

    def move_into(self, directory: Path) -> RunDirectory:
        """Moves the record into `directory`. On OSError it stays, and nothing is left there."""
        directory.mkdir(exist_ok=True)
        # Between file systems a move is a copy, which a full disk can interrupt.
        partial_path = directory / f".{self.path.name}.partial"
        try:
            shutil.copytree(self.path, partial_path)
            moved = RunDirectory(partial_path.rename(directory / self.path.name))
        except OSError:
            shutil.rmtree(partial_path, ignore_errors=True)
            with suppress(OSError):  # it holds other records
                directory.rmdir()
            raise
        self.remove()
        return moved

    def remove(self) -> None:
        """Deletes the record, run.json first, so that an interruption leaves no partial record."""
        with suppress(OSError):
            (self.path / METADATA_FILE).unlink()
        shutil.rmtree(self.path, ignore_errors=True)
