"""Creates an SQLite database for MLflow, and checks a database's schema before MLflow opens it."""

import shlex
import shutil
from importlib.resources import files
from pathlib import Path
from tempfile import TemporaryDirectory

from fitpath.inference.errors import InputError
from fitpath.tracking.secrets import redact

CONNECT_TIMEOUT_SECONDS = 4


class StoreError(InputError):
    """The tracking store could not be reached, read or written."""


def format_sqlite_uri(path: Path) -> str:
    """The URI of the database at `path`, escaped as the installed SQLAlchemy expects."""
    from sqlalchemy.engine import URL

    return URL.create("sqlite", database=path.as_posix()).render_as_string()


def is_created(path: Path) -> bool:
    """Whether `path` holds a database. SQLite leaves an empty file wherever it connects."""
    return path.exists() and path.stat().st_size > 0


def create_database(path: Path) -> None:
    """Creates the database under a lock and renames it to `path`; MLflow does neither."""
    from filelock import FileLock
    from mlflow import MlflowClient

    path.parent.mkdir(parents=True, exist_ok=True)
    lock_path, new_path = (path.with_name(f"{path.name}.{suffix}") for suffix in ("lock", "new"))
    lock_path.touch()  # raises in a read-only directory, where FileLock would block
    with FileLock(lock_path):
        if not is_created(path):
            with TemporaryDirectory(prefix="fitpath-", ignore_cleanup_errors=True) as directory:
                MlflowClient(format_sqlite_uri(Path(directory, "new.db"))).get_experiment("0")
                shutil.copyfile(Path(directory, "new.db"), new_path)
            new_path.replace(path)
    lock_path.unlink(missing_ok=True)  # any later holder of the lock finds the database


def check_schema(uri: str) -> None:
    """Raises StoreError if the database at `uri` has the schema of another MLflow release.

    MLflow would migrate an older schema on opening it, and call a newer one out of date.
    """
    from alembic.migration import MigrationContext
    from alembic.script import ScriptDirectory
    from mlflow import __version__
    from sqlalchemy import NullPool, create_engine

    # MLflow retries an unreachable database server for minutes.
    has_timeout = uri.startswith(("postgresql", "mysql"))
    connect_args = {"connect_timeout": CONNECT_TIMEOUT_SECONDS} if has_timeout else {}
    with create_engine(uri, connect_args=connect_args, poolclass=NullPool).connect() as connection:
        revision = MigrationContext.configure(connection).get_current_revision()
    migrations = ScriptDirectory(str(files("mlflow.store") / "db_migrations"))
    if revision is None or revision == migrations.get_current_head():
        return
    if revision in {script.revision for script in migrations.walk_revisions()}:
        raise StoreError(
            f"The database {redact(uri)} has the schema of an MLflow older than {__version__}, and "
            "was left unchanged. Choose another store, or back it up and upgrade it, after which "
            f"the older MLflow cannot open it:\n  mlflow db upgrade {shlex.quote(redact(uri))}"
        )
    raise StoreError(
        f"The database {redact(uri)} has schema {revision}, which is newer than that of the "
        f"installed MLflow {__version__}. Upgrade MLflow, or choose another store."
    )
