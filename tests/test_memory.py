"""The memory guard uses the limit of this process, not the size of the host."""

import pytest

from fitpath import InputError
from fitpath.memory import get_memory_limit, require_memory

MEBIBYTE = 1 << 20


@pytest.mark.parametrize(
    ("membership", "limits"),
    [
        ("0::/", {"memory.max": 100 * MEBIBYTE}),
        ("0::/job/step", {"job/memory.max": 100 * MEBIBYTE, "job/step/memory.max": "max"}),
        ("5:cpu:/a\n4:memory:/docker/1", {"memory/memory.limit_in_bytes": 100 * MEBIBYTE}),
    ],
    ids=["container", "ancestor", "cgroup v1"],
)
def test_a_cgroup_limit_applies(tmp_path, membership, limits):
    files = {f"sys/fs/cgroup/{name}": limit for name, limit in limits.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert get_memory_limit(tmp_path) == 100 * MEBIBYTE


@pytest.mark.parametrize(
    "variables", [{"MEM_PER_NODE": "200"}, {"MEM_PER_CPU": "50", "CPUS_ON_NODE": "4"}]
)
def test_a_slurm_limit_applies(monkeypatch, variables):
    monkeypatch.delenv("SLURM_MEM_PER_NODE", raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(f"SLURM_{name}", value)
    require_memory(119 * MEBIBYTE // 8, "Fitting")
    with pytest.raises(InputError, match=r"Fitting would need 0\.1 GB.* 60% of the 0\.2 GB"):
        require_memory(121 * MEBIBYTE // 8, "Fitting")
