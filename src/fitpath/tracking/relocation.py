"""Finds the artifacts of an SQLite store whose directory was moved or copied.

MLflow stores absolute artifact locations, of the form ROOT/mlruns/EXPERIMENT/... Reading resolves
them against the database's directory. Writing updates them first, as MLflow uses them directly.
"""

import re
import sqlite3
from contextlib import closing
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

ARTIFACT_DIRECTORY = "mlruns"
_EXPERIMENT_DIRECTORY = re.compile(r"experiment-[0-9a-f]{8}")
_LOCATION_COLUMNS = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)


class _Move(NamedTuple):
    old_root: Path
    old_path: Path
    new_path: Path


def build_experiment_location(database_path: Path, experiment: str) -> str:
    """The artifact location of a new `experiment`. MLflow would use the working directory."""
    name = "experiment-" + sha256(experiment.encode()).hexdigest()[:8]
    return (database_path.parent / ARTIFACT_DIRECTORY / name).as_uri()


def get_local_path(location: str) -> Path | None:
    """The path that the artifact `location` names, or None if it is not on this machine."""
    if location.startswith("file:///"):
        return Path.from_uri(location)
    return Path(location) if Path(location).is_absolute() else None


def resolve_location(database_path: Path, location: str) -> str:
    """The copy of a run's or model's `location` beside the database, if there is one."""
    move = _plan_move(database_path.parent, location)
    return move.new_path.as_uri() if move and move.new_path.exists() else location


def update_locations(database_path: Path) -> None:
    """Points the stored locations at the database's directory. Writes only after a move."""
    with closing(sqlite3.connect(database_path, timeout=20)) as connection, connection:
        old_roots: set[Path] = set()
        for table, column in _LOCATION_COLUMNS:
            moves = _find_moves(connection, table, column, database_path.parent)
            if table == "experiments":
                old_roots = {move.old_root for move in moves.values() if _belongs_to_store(move)}
            for row_id, move in moves.items():
                # A run's files stay in use where the database was moved without them.
                left_behind = table != "experiments" and move.old_path.exists()
                if move.new_path.exists() or (move.old_root in old_roots and not left_behind):
                    statement = f"UPDATE {table} SET {column} = ? WHERE rowid = ?"
                    connection.execute(statement, (move.new_path.as_uri(), row_id))


def _find_moves(
    connection: sqlite3.Connection, table: str, column: str, root: Path
) -> dict[int, _Move]:
    """By row id, the locations in `table`.`column` that are under another root."""
    query = f"SELECT rowid, {column} FROM {table} WHERE instr({column}, ?) != 1"
    rows = connection.execute(query, (f"{(root / ARTIFACT_DIRECTORY).as_uri()}/",))
    return {row_id: move for row_id, location in rows if (move := _plan_move(root, location))}


def _plan_move(root: Path, location: str) -> _Move | None:
    """None unless `location` is under the mlruns/ of a directory other than `root`."""
    path = get_local_path(location)
    if path is None:
        return None
    old_root = next((p.parent for p in path.parents if p.name == ARTIFACT_DIRECTORY), None)
    if old_root is None or (old_root.exists() and old_root.samefile(root)):
        return None
    return _Move(old_root, path, root / path.relative_to(old_root))


def _belongs_to_store(experiment: _Move) -> bool:
    """False for an experiment whose owner chose a location elsewhere."""
    created_by_fitpath = _EXPERIMENT_DIRECTORY.fullmatch(experiment.old_path.name) is not None
    return created_by_fitpath or experiment.new_path.exists()
