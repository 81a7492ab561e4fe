"""A job: one validated config, which any process on any machine can run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from omegaconf import OmegaConf

import fitpath
from fitpath.config.arguments import parse_mappings
from fitpath.config.interpolation import escape_interpolations
from fitpath.config.schema import Config, build_settings, flatten_config, validate_section
from fitpath.config.sources import extend_import_path
from fitpath.inference.errors import InputError
from fitpath.jobs import interrupts
from fitpath.jobs.digests import compute_code_digest, compute_digest, compute_library_digest
from fitpath.jobs.naming import RUN_SECTIONS, format_run_name
from fitpath.jobs.redaction import redact_config, require_unredacted
from fitpath.reading.digest import compute_fingerprint
from fitpath.reading.location import is_url, open_local_file
from fitpath.settings import Settings, TableSettings
from fitpath.tracking.record import RunMetadata, Tag, get_owner_tags
from fitpath.tracking.user_code import check_importable

if TYPE_CHECKING:
    from fitpath.trainers import Trainer

PATH_KEYS = ("data.path", "data.test_path")


@dataclass(frozen=True)
class DataFrame:
    """The data source for a frame passed to `fitpath.run`. Its name is logged as the table's."""

    frame: Any

    def read(self) -> Any:
        return self.frame


@dataclass
class Job:
    """A validated config with all that another process needs to run it."""

    config: Config
    import_path: list[str]  # the directories of the user's classes
    working_directory: Path  # of the command; relative data paths start here
    labels: dict[str, str] = field(default_factory=dict)  # the values that its name shows, by key
    frame: Any = None  # a pandas data frame, in place of data.path

    @classmethod
    def from_config(
        cls,
        config: Config,
        import_path: list[str],
        working_directory: Path,
        labels: dict[str, str],
        frame: Any = None,
    ) -> Job:
        """Validates the keys and types of a resolved `config`, and fills in its defaults."""
        extend_import_path(import_path)
        sections = {
            section: validate_section(section, parse_mappings(section, config.get(section, {})))
            for section in RUN_SECTIONS
        }
        require_unredacted(sections)
        return cls(sections, import_path, working_directory, labels, frame)

    def build_settings(self) -> Settings:
        """Not cached: a process can unpickle a user's class only once it has the import path."""
        return Settings(**self.build_sections())

    def build_sections(self) -> dict[str, Any]:
        """Each section's settings object. Raises InputError for a value that is out of range."""
        extend_import_path(self.import_path)
        config = self.absolute_config
        if self.frame is not None:
            config["data"] |= {"source": partial(DataFrame, self.frame), "path": ""}
        return {section: build_settings(section, values) for section, values in config.items()}

    def validate(self) -> None:
        """Raises the InputErrors that can be detected without reading the data."""
        settings = self.build_settings()
        check_importable([settings.model.module, settings.model.learner])
        data = settings.data
        for key in PATH_KEYS:
            if (path := getattr(data, key.removeprefix("data."), "")) and not is_url(path):
                with open_local_file(path):
                    pass
        self.create_trainer()

    def create_trainer(self) -> Trainer:
        """Return the model's trainer, which checks the combination of the settings."""
        with interrupts.defer_signals():  # an exception within PyTorch's import can abort Python
            from fitpath.trainers import create_trainer
        return create_trainer(self.build_settings())

    @property
    def absolute_config(self) -> Config:
        """The config with absolute data paths."""
        data = dict(self.config["data"])
        # Beside `_target_`, `path` is an argument of the user's class.
        for name in ("test_path",) if "_target_" in data else ("path", "test_path"):
            if data.get(name) and "://" not in data[name]:
                data[name] = str(self.working_directory / Path(data[name]).expanduser())
        return self.config | {"data": data}

    @cached_property
    def unused_keys(self) -> set[str]:
        """The dotted keys that cannot affect this job."""
        try:
            return self.create_trainer().list_unused_keys()
        except InputError:  # an invalid grid point, which fails as a job
            return set()

    def uses_key(self, key: str) -> bool:
        """Whether a dotted key, or a group such as `training`, can affect this job."""
        parts = key.replace("/", ".").split(".")
        return ".".join([*parts, "name"][:2]) not in self.unused_keys

    @cached_property
    def params(self) -> dict[str, Any]:
        """The used keys and their values, without credentials."""
        items = flatten_config(redact_config(self.config))
        return {key: value for key, value in items if self.uses_key(key) and value is not None}

    @cached_property
    def code_digest(self) -> str:
        """The digest of fitpath's source and of the classes that the config names."""
        return compute_code_digest(self._list_classes())

    def compute_library_digest(self) -> str:
        """The digest of the library versions of the calling process."""
        return compute_library_digest(self._list_classes())

    def compute_data_digest(self, cache: dict[str, str]) -> str:
        """The digest of the table's content; empty for built-in data, which its params determine.

        `cache` is shared by a sweep's jobs, so that each table is read once.
        """
        cache_key = compute_digest([self.config["data"], self.code_digest])
        if cache_key not in cache:
            cache[cache_key] = ""
            try:
                if isinstance(data := self.build_settings().data, TableSettings):
                    cache[cache_key] = compute_fingerprint(data)
            except Exception:  # the job raises it again, and fails alone
                cache[cache_key] = cache_key
        return cache[cache_key]

    def compute_identity(self, data_digest: str) -> str:
        """A digest that is equal for jobs that must give the same results."""
        params = {key: value for key, value in self.params.items() if key not in PATH_KEYS}
        return compute_digest(
            [params, data_digest, self.code_digest, self.compute_library_digest()]
        )

    @property
    def name(self) -> str:
        """The run's name: the model, the target, the data, and the used keys among `labels`."""
        labels = {key: label for key, label in self.labels.items() if self.uses_key(key)}
        return format_run_name(self.params | {"model.name": self.config["model"]["name"]}, labels)

    def build_metadata(self, experiment: str, tags: dict[str, str]) -> RunMetadata:
        """The metadata with which this job's run begins."""
        code: dict[str, str] = {Tag.VERSION: fitpath.__version__, Tag.CODE: self.code_digest}
        params = {key: str(value) for key, value in self.params.items()}
        return RunMetadata(self.name, experiment, params, get_owner_tags() | code | tags)

    def format_yaml(self, experiment: str) -> str:
        """The config that repeats this job. It omits `tracking.uri`, for use with any store."""
        config = redact_config(self.absolute_config, mark_queries=True)
        config["tracking"] = {"experiment": experiment}
        return OmegaConf.to_yaml(escape_interpolations(config))

    def _list_classes(self) -> list[Callable[..., Any]]:
        try:
            sections = vars(self.build_settings()).values()
        except InputError:
            return []
        values = (value for section in sections for value in vars(section).values())
        return [value.func for value in values if isinstance(value, partial)]
