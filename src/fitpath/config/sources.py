"""The directories in which configs are found, and their order of precedence."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from pathlib import Path

from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin

from fitpath.config.yaml_files import YamlConfigSource
from fitpath.inference.errors import InputError
from fitpath.settings.defaults import PACKAGED_CONFIG_DIRECTORY

_active_directories: ContextVar[tuple[Path, ...]] = ContextVar("directories", default=())


@dataclass(frozen=True)
class ConfigSources:
    """The primary config's file, and the absolute directories to search, first to last."""

    primary: Path
    directories: tuple[Path, ...]

    @classmethod
    def find(
        cls,
        primary: Path | None = None,
        user_directory: Path | None = None,
        project_directory: Path = PACKAGED_CONFIG_DIRECTORY,
        primary_name: str = "config",
    ) -> ConfigSources:
        """Orders the directories: `primary`'s, the user's, the project's, then the packaged one.

        `user_directory` defaults to conf/ in the working directory. Without `primary`, the first
        directory that has a config called `primary_name` supplies it.
        """
        directory = (user_directory or Path("conf")).expanduser().resolve()
        if user_directory and not directory.is_dir():
            raise InputError(f"There is no config directory '{directory}'.")
        candidates = (directory, project_directory, PACKAGED_CONFIG_DIRECTORY)
        directories = [path for path in candidates if path.is_dir()]
        if primary is None:
            files = [path / f"{primary_name.removesuffix('.yaml')}.yaml" for path in directories]
            primary = next(filter(Path.is_file, files), files[0])
        else:
            primary = primary.expanduser().resolve()
        if not primary.is_file():
            raise InputError(f"There is no config file '{primary}'.")
        if primary.parent not in directories or any(
            (path / primary.name).is_file()
            for path in directories[: directories.index(primary.parent)]
        ):
            directories.insert(0, primary.parent)
        return cls(primary, tuple(dict.fromkeys(directories)))

    def add_search_path(self, entries: Iterable[str]) -> ConfigSources:
        """With the directories among `hydra.searchpath`'s entries, before the packaged one."""
        paths = (str(entry).removeprefix("file://") for entry in entries)
        added = [Path(path).resolve() for path in paths if "://" not in path]
        for directory in added:
            if not directory.is_dir():
                raise InputError(f"hydra.searchpath: there is no directory '{directory}'.")
        *first, last = self.directories
        # An added config.yaml must not replace the primary config.
        shadows_primary = last == self.primary.parent and any(
            (directory / self.primary.name).is_file() for directory in added
        )
        ordered = (*first, last, *added) if shadows_primary else (*first, *added, last)
        return replace(self, directories=tuple(dict.fromkeys(ordered)))

    @property
    def import_path(self) -> list[str]:
        """The directories from which a user's classes are imported."""
        return [str(path) for path in (Path.cwd(), *self.directories)]

    @contextmanager
    def activate(self) -> Iterator[None]:
        """A Hydra instance that is created within this context searches these directories."""
        for plugin in (YamlConfigSource, _SearchPath):
            Plugins.instance().register(plugin)
        token = _active_directories.set(self.directories)
        try:
            yield
        finally:
            _active_directories.reset(token)


class _SearchPath(SearchPathPlugin):
    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        for directory in _active_directories.get():
            search_path.append("fitpath", f"{YamlConfigSource.scheme()}://{directory}")


def extend_import_path(directories: Iterable[str]) -> None:
    """Appends `directories` to sys.path: last, so that a user's file cannot shadow a library."""
    sys.path.extend(path for path in dict.fromkeys(directories) if path not in sys.path)
