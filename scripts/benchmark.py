"""Time fitpath and its peers, and check that their results agree.

python scripts/benchmark.py                      # every workload
python scripts/benchmark.py lasso_wide sweep     # the named workloads
python scripts/benchmark.py --data DIRECTORY     # with diamonds.csv, spam.csv and letter.csv
"""

import argparse
import multiprocessing
import os
import sys
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from pathlib import Path

# These restrict OpenBLAS to an older kernel, which would slow fitpath and its peers unequally.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)
os.environ.pop("MLFLOW_TRACKING_URI", None)

from benchmarks import (  # noqa: F401
    boosting,
    commands,
    estimators,
    glm,
    lasso,
    logistic,
    prediction,
    scale,
    timing,
)

COLUMNS = (
    "Workload",
    "Peer",
    "fitpath",
    "Peer's time",
    "Times faster",
    "Target",
    "Error: fitpath, peer",
    "Peak MB: fitpath, peer",
)


def measure_workload(name):
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        return timing.run_benchmark(timing.WORKLOADS[name]())


def format_duration(seconds):
    return f"{seconds:.3g} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def format_comparison(comparison):
    fitpath, peer = comparison.fitpath, comparison.peer
    target = errors = ""
    if comparison.target_speedup:
        target = f"{comparison.target_speedup:.3g}"
        if comparison.speedup < comparison.target_speedup:
            target += " (missed)"
    if comparison.metric_name:
        errors = f"{comparison.metric_name} {fitpath.error:.4g}, {peer.error:.4g}"
    if not comparison.is_accurate:
        errors += " (worse)"
    return [
        comparison.title,
        comparison.peer_name,
        format_duration(fitpath.seconds),
        format_duration(peer.seconds),
        f"{comparison.speedup:.3g}",
        target,
        errors,
        f"{fitpath.megabytes:.0f}, {peer.megabytes:.0f}",
    ]


def print_row(cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_header(names):
    print_row(names)
    print("|" + "---|" * len(names), flush=True)


def draw_speedups(comparisons, path):
    from matplotlib.figure import Figure

    rows = [row for row in reversed(comparisons) if row.target_speedup]
    figure = Figure((9, 0.28 * len(rows) + 1), layout="constrained")
    axes, positions = figure.subplots(), range(len(rows))
    speedups, targets = [row.speedup for row in rows], [row.target_speedup for row in rows]
    axes.scatter(speedups, positions, color="#0072b2", label="measured", zorder=3)
    axes.scatter(targets, positions, s=120, color="#d55e00", marker="|", label="target")
    labels = [f"{row.title} ({row.peer_name})".replace("`", "") for row in rows]
    axes.set_yticks(positions, labels, size=8)
    axes.set(xscale="log", xlabel="times faster than the peer")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.axvline(1, color="grey", linewidth=0.8)
    axes.grid(alpha=0.25)
    axes.legend()
    figure.savefig(path, dpi=110)


def print_scaling():
    print()
    print_header(["Model", "Rows", "Time", "Times X'X of the terms", "Peak MB", "Test RMSE"])
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        for title, row_count, seconds, ratio, megabytes, rmse in scale.iter_measurements():
            ratio = f"{ratio:.1f}" if ratio else ""
            print_row(
                [title, f"{row_count:,}", f"{seconds:.1f} s", ratio, f"{megabytes:,.0f}", rmse]
            )


def main():
    names = [*timing.WORKLOADS, "scale"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", default=names, help="\n".join(names))
    parser.add_argument("--data", type=Path, help="public tables' directory (default: generated)")
    parser.add_argument("--chart", type=Path, help="the PNG file to draw the speedups in")
    arguments = parser.parse_args()
    if unknown := set(arguments.workloads) - set(names):
        parser.error(f"unknown workloads: {', '.join(unknown)}")
    if arguments.data:
        os.environ["FITPATH_BENCHMARK_DATA"] = str(arguments.data.absolute())

    print_header(COLUMNS)
    comparisons = []
    for name in arguments.workloads:
        if name != "scale":
            # A new process, so that one workload's memory and caches do not affect the next.
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as executor:
                for comparison in executor.submit(measure_workload, name).result():
                    print_row(format_comparison(comparison))
                    comparisons.append(comparison)
    if arguments.chart:
        draw_speedups(comparisons, arguments.chart)
    if "scale" in arguments.workloads:
        print_scaling()
    sys.exit(not all(comparison.is_accurate for comparison in comparisons))


if __name__ == "__main__":
    main()
