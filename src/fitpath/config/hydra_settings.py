"""Finds the `hydra.*` settings that a command does not apply."""

from collections.abc import Iterable, Iterator
from typing import Any

from omegaconf import DictConfig, OmegaConf

# Those that fitpath applies to every command, and those that Hydra fills in.
_ALWAYS_APPLIED = ("mode", "searchpath", "job.env_set", "job.env_copy")
_GENERATED = ("runtime", "overrides", "job.override_dirname", "job.config_name")
# Under an engine Hydra runs the jobs itself, and applies all but these.
_NEVER_APPLIED = ("run", "help", "hydra_help")


def find_ignored_hydra_keys(
    nodes: Iterable[DictConfig], default_node: DictConfig, is_sweep: bool, uses_engine: bool
) -> list[str]:
    """The keys whose value in one of the `hydra` `nodes` is not the default, and has no effect."""
    defaults = dict(_iter_leaves(OmegaConf.to_container(default_node)))
    applied = (*_ALWAYS_APPLIED, *_GENERATED, *["sweeper.params"] * is_sweep)
    ignored = {
        f"hydra.{key.partition('.')[0] if 'logging.' in key else key}": None
        for node in nodes
        for key, value in _iter_leaves(OmegaConf.to_container(node))
        # null and false turn off what fitpath does not do anyway.
        if value not in (defaults.get(key), None, False)
        and not _is_under(key, applied)
        and (not uses_engine or _is_under(key, _NEVER_APPLIED))
    }
    # Choosing a plugin sets many keys at once.
    for plugin in ("hydra.launcher", "hydra.sweeper"):
        if f"{plugin}._target_" in ignored:
            ignored = {plugin if _is_under(key, [plugin]) else key: None for key in ignored}
    return list(ignored)


def _is_under(key: str, prefixes: Iterable[str]) -> bool:
    return any(f"{key}.".startswith(f"{prefix}.") for prefix in prefixes)


def _iter_leaves(node: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in node.items():
        if isinstance(value, dict):
            yield from _iter_leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
