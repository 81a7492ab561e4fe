"""The lock and environment.yml agree with pyproject.toml; scripts/lock.sh regenerates them."""

import os
import shutil
import subprocess
import tomllib
from pathlib import Path

import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LOCK_LINES = (ROOT / "requirements.txt").read_text().splitlines()


def get_versions(lines, operator):
    """The (name, version) of each requirement in `lines`; None if it has no such `operator`."""
    return {
        (
            canonicalize_name(requirement.name),
            next((s.version for s in requirement.specifier if s.operator == operator), None),
        )
        for requirement in (Requirement(line) for line in lines if not line.startswith("#"))
    }


def test_every_lower_bound_is_the_locked_version():
    extras = [line for lines in PROJECT["optional-dependencies"].values() for line in lines]
    lower_bounds = get_versions([*PROJECT["dependencies"], *extras], ">=")
    assert lower_bounds - get_versions(LOCK_LINES, "==") == set(), "run scripts/lock.sh"


def test_the_lock_has_only_pins():
    assert all(version for _, version in get_versions(LOCK_LINES, "=="))
    assert not [line for line in LOCK_LINES if "://" in line]


def test_the_conda_environment_has_every_dependency_at_its_locked_version():
    python, _, pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    assert python == f"python={(ROOT / '.python-version').read_text().strip()}"
    pins = get_versions(pip["pip"], "==")
    assert pins - get_versions(LOCK_LINES, "==") == set(), "run scripts/lock.sh"
    assert get_versions(PROJECT["dependencies"], ">=") - pins == set(), "run scripts/lock.sh"


def test_setup_rejects_an_unusable_interpreter_and_keeps_the_environment(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    for name in ("pyproject.toml", "requirements.txt"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv" / "pyvenv.cfg").touch()
    process = subprocess.run(
        tmp_path / "scripts" / "setup.sh",
        env=os.environ | {"PYTHON": "no-such-python"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 1
    assert "needs Python 3.14 or later" in process.stderr and "no-such-python" in process.stderr
    assert (tmp_path / ".venv" / "pyvenv.cfg").exists()
