"""Decides, for each package that a user's class needs, whether to pin it or to bundle it."""

import ast
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from importlib.metadata import Distribution, distribution, packages_distributions
from pathlib import Path

from fitpath.inference.errors import InputError

# Never copied into a model, however they were installed.
_PINNED_PACKAGES = {
    "fitpath": "fitpath",
    "numpy": "numpy",
    "scipy": "scipy",
    "sklearn": "scikit-learn",
    "torch": "torch",
}


@dataclass(frozen=True)
class Dependencies:
    """What a saved model needs in order to import a user's classes."""

    requirements: tuple[str, ...]  # names of distributions
    source_paths: tuple[Path, ...]  # top-level modules and packages to bundle


def check_importable(value: object) -> None:
    """Raises InputError if `value`, a class or a factory, refers to a class of `__main__`."""
    if isinstance(value, partial):
        check_importable([value.func, *value.args, *value.keywords.values()])
    elif isinstance(value, list | tuple):
        for item in value:
            check_importable(item)
    elif (value_type := value if isinstance(value, type) else type(value)).__module__ == "__main__":
        raise InputError(
            f"The class {value_type.__qualname__} is defined in __main__, so no other process "
            "could load the saved model. Move it to a module in the working directory, such as "
            f"models.py, and set _target_=models.{value_type.__qualname__}."
        )


@cache
def find_dependencies(classes: tuple[type, ...]) -> Dependencies:
    """The dependencies of `classes`, including all that their bundled packages import."""
    check_importable(classes)
    pending = {cls.__module__.partition(".")[0] for cls in classes}
    visited = {"__main__", *sys.stdlib_module_names}
    requirements: list[str] = []
    source_paths: list[Path] = []
    while pending := pending - visited:
        package = min(pending)
        visited.add(package)
        if names := _find_distributions(package):
            requirements += names
        else:
            source_paths += _get_source_paths(package)
            pending.update(_find_imported_packages(package))
    return Dependencies(tuple(dict.fromkeys(requirements)), tuple(source_paths))


def _find_distributions(package: str) -> list[str]:
    """The distributions from which a package index can restore the imported `package`."""
    if package in _PINNED_PACKAGES:
        return [_PINNED_PACKAGES[package]]
    parents = {path.parent.resolve() for path in _get_source_paths(package)}
    names = _map_packages_to_distributions().get(package, [])
    return [name for name in names if _is_published(distribution(name), parents)]


_map_packages_to_distributions = cache(packages_distributions)  # reads every distribution


def _is_published(installed: Distribution, package_parents: Iterable[Path]) -> bool:
    if Path(str(installed.locate_file(""))).resolve() not in package_parents:
        return False  # an editable install, or a local module that shadows the distribution
    if (installed.read_text("INSTALLER") or "").strip() == "conda":
        return True  # its origin is the directory in which the channel built it
    in_source_tree = installed.read_text("SOURCES.txt") is not None
    return not in_source_tree and not hasattr(installed.origin, "dir_info")


def _get_source_paths(package: str) -> list[Path]:
    module = sys.modules[package]
    paths = getattr(module, "__path__", None) or [getattr(module, "__file__", None)]
    return [Path(path) for path in paths if path]


def _find_imported_packages(package: str) -> Iterator[str]:
    """The loaded top-level packages that the loaded modules of `package` import."""
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] != package:
            continue
        path = Path(getattr(module, "__file__", None) or "")
        if path.suffix != ".py":
            continue
        for node in ast.walk(ast.parse(path.read_bytes())):
            imported = []
            if isinstance(node, ast.Import):
                imported = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                imported = [node.module]
            top_level_names = (module_name.partition(".")[0] for module_name in imported)
            yield from filter(sys.modules.get, top_level_names)
