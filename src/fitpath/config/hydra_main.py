"""`hydra.main`, for what only it can do: launchers, sweepers, `--cfg` and `--info`."""

import argparse
import os
import sys
from collections.abc import Callable, Sequence
from unittest.mock import patch

import hydra
from omegaconf import DictConfig

from fitpath.config.errors import translate_config_errors
from fitpath.config.sources import ConfigSources


def run_hydra_main(
    sources: ConfigSources, arguments: Sequence[str], task: Callable[[DictConfig], object]
) -> None:
    """Runs Hydra's command line with `arguments`. Hydra calls `task` with each job's config."""

    @hydra.main(config_path=None, config_name=sources.primary.stem, version_base="1.3")
    def train(config: DictConfig) -> object:
        return task(config)

    with (
        translate_config_errors(),
        sources.activate(),
        patch.object(sys, "argv", ["fitpath", *arguments]),
        patch.dict(os.environ, HYDRA_FULL_ERROR="1"),  # raise, rather than print and exit
        # Python 3.14 rejects one of Hydra's help texts, which is not a string.
        patch.object(argparse.ArgumentParser, "_check_help", create=True),
    ):
        train()
