"""Whole commands, from start to exit, against the baseline script. Each has a separate store."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.timing import Benchmark, register_workload

TRAIN_SCRIPT = Path(__file__).parents[2] / "train.py"
BASELINE_SCRIPT = Path(__file__).parent / "baseline" / "train.py"
GRID = ["degree=range(1,17)", "lam=0.001,0.01,0.1,1"]


def build_command(script, *arguments, expected_status=0, **environment):
    directory = Path("baseline" if script == BASELINE_SCRIPT else "fitpath")
    directory.mkdir(exist_ok=True)

    def run_command():
        command_line, env = [sys.executable, script, *arguments], os.environ | environment
        process = subprocess.run(
            command_line, cwd=directory, env=env, capture_output=True, text=True
        )
        if bool(process.returncode) != bool(expected_status):
            raise RuntimeError(process.stdout + process.stderr)
        return process.stdout

    return run_command


def build_command_benchmark(title, run_fitpath, max_time_ratio, *arguments, **options):
    return Benchmark(
        title,
        run_fitpath,
        {"baseline": build_command(BASELINE_SCRIPT, *arguments)},
        {"baseline": 1 / max_time_ratio},
        **options,
    )


@register_workload("one_run")
def build_one_run_benchmark():
    return build_command_benchmark(
        "`train.py model=lasso`", build_command(TRAIN_SCRIPT, "model=lasso"), 0.5
    )


@register_workload("sweep")
def build_sweep_benchmark():
    run_fitpath = build_command(
        TRAIN_SCRIPT, "-m", "sweep.force=true", "model=lasso", *(f"model.{key}" for key in GRID)
    )
    return build_command_benchmark("A sweep of 64 jobs", run_fitpath, 0.3, "-m", *GRID)


@register_workload("first_run")
def build_first_run_benchmark():
    cache_directory = Path("caches").absolute()

    def delete_store_and_caches():
        for directory in (cache_directory, "fitpath"):
            shutil.rmtree(directory, ignore_errors=True)
        Path("fitpath").mkdir()

    run_fitpath = build_command(
        TRAIN_SCRIPT,
        "model=lasso",
        NUMBA_CACHE_DIR=str(cache_directory),
        MPLCONFIGDIR=str(cache_directory),
    )
    return build_command_benchmark(
        "The first run: no store, nothing compiled",
        run_fitpath,
        3,
        reset_state=delete_store_and_caches,
    )


@register_workload("help_text")
def build_help_text_benchmark():
    return build_command_benchmark("`--help`", build_command(TRAIN_SCRIPT, "--help"), 0.15)


@register_workload("config_error")
def build_config_error_benchmark():
    return build_command_benchmark(
        "A config error", build_command(TRAIN_SCRIPT, "model.lam=-1", expected_status=1), 0.15
    )
