"""Composes configs with Hydra, one for each point of a sweep's grid."""

import copy
import itertools
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, cast

from hydra import compose, initialize
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig, OmegaConf

from fitpath.config.errors import translate_config_errors
from fitpath.config.overrides import (
    Overrides,
    format_label,
    get_first_point,
    iter_lines,
    parse_overrides,
    select_sweeps,
)
from fitpath.config.schema import Config
from fitpath.config.sources import ConfigSources, extend_import_path


class GridPoint(NamedTuple):
    """A resolved config, the labels of its swept values by key, and its `hydra.job.env_set`."""

    config: Config
    swept_labels: dict[str, str]
    environment: dict[str, str]


class Composer:
    """Composes the configs of `sources`. Create one with `open_composer`."""

    def __init__(self, sources: ConfigSources, multirun: bool) -> None:
        self.sources = sources
        self.multirun = multirun
        self.loader = GlobalHydra.instance().config_loader()
        self.parser = OverridesParser.create(self.loader)
        self.composed_configs: dict[tuple[str, ...], DictConfig] = {}

    def parse_overrides(self, arguments: Iterable[str]) -> Overrides:
        """Parses `key=value` arguments as they were typed."""
        return parse_overrides(self.parser, arguments, self.multirun)

    def is_group(self, key: str) -> bool:
        """Whether `key` chooses among files, as `model` does, rather than setting a value."""
        return "." not in key and bool(self.loader.get_group_options(key))

    def compose(self, overrides: Overrides) -> DictConfig:
        """The config of the first point, with the `hydra` node."""
        lines = tuple(get_first_point(overrides))
        if lines not in self.composed_configs:
            self.composed_configs[lines] = compose(
                self.sources.primary.name, list(lines), return_hydra_config=True
            )
        return self.composed_configs[lines]

    def compose_default_hydra_node(self) -> DictConfig:
        """The `hydra` node that no config file has changed."""
        return cast("DictConfig", compose(return_hydra_config=True).hydra)

    def add_preset_sweeps(self, overrides: Overrides) -> Overrides:
        """`overrides`, after those that the config lists under `hydra.sweeper.params`."""
        params = self.compose(overrides).hydra.sweeper.get("params") or {}
        arguments = [f"{key}={value}" for key, value in params.items()]
        return parse_overrides(self.parser, arguments, multirun=True) | overrides

    def iter_grid(self, overrides: Overrides) -> Iterator[GridPoint]:
        """Each combination of the swept values.

        Composing takes far longer than a small fit, so it is done once for each choice of groups,
        and the swept values are then set on a copy of that config.
        """
        choices_by_key = {
            key: self.parser.parse_overrides(list(iter_lines(override)))
            for key, override in select_sweeps(overrides).items()
        }
        for key, choices in choices_by_key.items():
            if self.is_group(key) or any(isinstance(choice.value(), dict) for choice in choices):
                for choice in choices:
                    label = {key: format_label(choice.value())}
                    for point in self.iter_grid(overrides | {key: choice}):
                        yield point._replace(swept_labels=label | point.swept_labels)
                return
        if (complete := self.add_preset_sweeps(overrides)).keys() != overrides.keys():
            yield from self.iter_grid(complete)
            return
        composed = self.compose(overrides)
        HydraConfig.instance().set_config(composed)  # for ${hydra:...}
        node = copy.deepcopy(composed)
        for combination in itertools.product(*choices_by_key.values()):
            values = {choice.key_or_group: choice.value() for choice in combination}
            for key, value in values.items():
                OmegaConf.update(node, key, value, merge=False, force_add=True)
            yield _build_point(node, {key: format_label(value) for key, value in values.items()})

    def compose_point(self, overrides: Overrides) -> GridPoint:
        """The first point alone."""
        composed = self.compose(overrides)
        HydraConfig.instance().set_config(composed)
        return _build_point(composed, {})


@contextmanager
def open_composer(
    sources: ConfigSources, arguments: Sequence[str] = (), multirun: bool = False
) -> Iterator[Composer]:
    """A Composer whose errors are InputErrors. A caller's own Hydra instance is restored after.

    `arguments` are the command's overrides, of which only `hydra.searchpath` is read here.
    """
    global_hydra = GlobalHydra.instance()
    previous, global_hydra.hydra = global_hydra.hydra, None
    try:
        with translate_config_errors():
            sources = sources.add_search_path(_get_search_path(sources, arguments))
            extend_import_path(sources.import_path)
            with sources.activate():
                initialize(config_path=None, job_name="train", version_base="1.3")
            yield Composer(sources, multirun)
    finally:
        global_hydra.hydra = previous


def resolve_config(node: DictConfig) -> Config:
    """`node` as plain dicts and lists, with interpolations resolved and without `hydra`."""
    values = {str(key): node[key] for key in node if key != "hydra"}
    return {
        key: OmegaConf.to_container(value, resolve=True, throw_on_missing=True)
        if OmegaConf.is_config(value)
        else value
        for key, value in values.items()
    }


def _build_point(node: DictConfig, swept_labels: dict[str, str]) -> GridPoint:
    return GridPoint(resolve_config(node), swept_labels, resolve_config(node.hydra.job.env_set))


def _get_search_path(sources: ConfigSources, arguments: Sequence[str]) -> list[str]:
    """Hydra reads this key too, but appends its directories, and omits them from glob()."""
    lines = [line for line in arguments if line.startswith("hydra.searchpath=")]
    if override := parse_overrides(OverridesParser.create(), lines, False).get("hydra.searchpath"):
        entries = override.value()
    else:
        entries = OmegaConf.select(OmegaConf.load(sources.primary), "hydra.searchpath") or []
    return [] if isinstance(entries, str) else cast("list[str]", entries)
