"""The guard against allocations that exceed the memory available to this process."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fitpath.inference.errors import InputError

MAX_MEMORY_FRACTION = 0.6

_MIN_CHECKED_CELLS = 1 << 23  # 64 MiB
_MODEL_ADVICE = (
    "Use fewer columns (data.features), or one split (validation=holdout). "
    "For a polynomial, lower model.degree."
)


def require_memory(cells: int, what: str, advice: str = _MODEL_ADVICE) -> None:
    """Raises InputError if `cells` float64 values exceed MAX_MEMORY_FRACTION of the limit.

    `what` names the operation, and `advice` the settings that would reduce it.
    """
    if cells < _MIN_CHECKED_CELLS:
        return
    limit = get_memory_limit()
    if 8 * cells > MAX_MEMORY_FRACTION * limit:
        raise InputError(
            f"{what} would need {8 * cells / 1e9:,.1f} GB; the limit is {MAX_MEMORY_FRACTION:.0%} "
            f"of the {limit / 1e9:,.1f} GB available to this process. {advice}"
        )


def get_memory_limit(root: Path = Path("/")) -> int:
    """In bytes, the least of the physical memory and the cgroup, Slurm and `ulimit -v` limits.

    `root` is the directory that contains proc/ and sys/.
    """
    import psutil

    limits = [psutil.virtual_memory().total, *_iter_cgroup_limits(root), _get_slurm_limit()]
    if sys.platform == "linux":
        limits.append(psutil.Process().rlimit(psutil.RLIMIT_AS)[0])
    return int(min(limit for limit in limits if limit > 0))


def _iter_cgroup_limits(root: Path) -> Iterator[int]:
    """Those of this process's cgroup and of its ancestors, under cgroup v1 or v2."""
    membership = root / "proc/self/cgroup"
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        name = "memory.limit_in_bytes" if controllers else "memory.max"
        group = Path(path.lstrip("/"))
        for directory in (group, *group.parents):
            with suppress(OSError, ValueError):  # outside a container's mount, or "max"
                yield int((root / "sys/fs/cgroup" / controllers / directory / name).read_text())


def _get_slurm_limit() -> int:
    """0 outside a job. A cluster may enforce it by polling, without a cgroup."""
    per_node, per_cpu, cpu_count = (
        int(value) if (value := os.environ.get(f"SLURM_{name}", "")).isdigit() else 0
        for name in ("MEM_PER_NODE", "MEM_PER_CPU", "CPUS_ON_NODE")
    )
    return (per_node or per_cpu * cpu_count) << 20
