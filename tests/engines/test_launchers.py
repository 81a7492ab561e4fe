"""Sweeps on joblib and submitit, through the real command."""

import pytest

pytestmark = pytest.mark.slow

LOCAL_SLURM = ("engine=slurm", "hydra/launcher=submitit_local")


def require_launcher(plugin, extra):
    pytest.importorskip(f"hydra_plugins.hydra_{plugin}_launcher", reason=f"needs the extra {extra}")


def test_joblib(bench, check_sweep):
    require_launcher("joblib", "joblib")
    check_sweep(bench, "engine=joblib", "hydra.launcher.n_jobs=2")
    assert not (bench.directory / "multirun").exists()


def test_slurm_in_local_mode(bench, check_sweep):
    require_launcher("submitit", "slurm")
    check_sweep(bench, *LOCAL_SLURM)
    directories = list(bench.directory.glob("multirun/*/*"))
    assert {directory.stat().st_mode & 0o777 for directory in directories} == {0o700}
    # One log for each job, and no pickled task, which could hold a password.
    files = [path for directory in directories for path in directory.rglob("*") if path.is_file()]
    assert [file.suffix for file in files] == [".out"] * 5


def test_slurm_is_asked_for_one_array_and_its_refusal_is_shown(bench):
    require_launcher("submitit", "slurm")
    sbatch_script = 'cp "$1" submitted.sh; echo "invalid partition" >&2; exit 1'
    for name, script in {"srun": "", "sbatch": sbatch_script}.items():
        bench.write_file(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    env = {"PATH": f"{bench.directory / 'bin'}:{bench.env['PATH']}"}
    sweep = ("engine=slurm", "hydra.launcher.partition=short", "model.degree=1,2,3")
    completed = bench.run("train", *sweep, expect_failure=True, env=env)
    assert "invalid partition" in completed.stderr and "Traceback" not in completed.stderr
    submitted_script = (bench.directory / "submitted.sh").read_text()
    for option in ("array=0-2%3", "cpus-per-task=1", "mem=4GB", "partition=short", "time=60"):
        assert f"#SBATCH --{option}\n" in submitted_script
    assert [run.info.status for run in bench.search_runs()] == ["FAILED"]


def test_an_interrupted_sweep_cancels_its_slurm_array(bench):
    require_launcher("submitit", "slurm")
    scripts = {
        "srun": "",
        "sbatch": "echo Submitted batch job 4242",
        "sacct": "echo 'JobID|State|NodeList'; touch polled",
        "scancel": 'echo "$@" > cancelled',
    }
    for name, script in scripts.items():
        bench.write_file(f"bin/{name}", f"#!/bin/sh\n{script}\n").chmod(0o755)
    env = {"PATH": f"{bench.directory / 'bin'}:{bench.env['PATH']}"}
    process = bench.start("train", "engine=slurm", "model.degree=1,2", env=env)
    bench.wait_until((bench.directory / "polled").exists, process)
    process.terminate()
    assert "Interrupted" in process.communicate()[1]
    assert (bench.directory / "cancelled").read_text() == "4242\n"
    assert not list(bench.directory.rglob("*.pkl"))
    assert [run.info.status for run in bench.search_runs()] == ["KILLED"]
