"""The `fitpath` command."""

import gc
import os
import sys
import traceback
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from pathlib import Path
from typing import NoReturn

from fitpath.cli.parser import parse_arguments
from fitpath.inference.errors import InputError
from fitpath.jobs import interrupts
from fitpath.settings.defaults import PACKAGED_CONFIG_DIRECTORY
from fitpath.tracking.secrets import redact

_BROKEN_PIPE_STATUS = 141  # the shell's status for a process that SIGPIPE has ended


def main(
    arguments: Sequence[str] | None = None, conf: Path = PACKAGED_CONFIG_DIRECTORY
) -> NoReturn:
    """Runs the command in `arguments` and exits. `conf` is the project's config directory."""
    # Importing MLflow allocates 600,000 objects, and collections among them take a third as long.
    gc.set_threshold(1_000_000)
    if isinstance(sys.stdout, TextIOWrapper):  # an unencodable name must not raise
        sys.stdout.reconfigure(errors="backslashreplace")
    options = parse_arguments(sys.argv[1:] if arguments is None else arguments, conf)
    options.conf = conf
    interrupts.install_handlers()
    status, message = 0, ""
    try:
        import_module(f"fitpath.cli.{options.command}").run_command(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        status, message = 128 + (interrupts.get_received_signal() or 2), "Interrupted."
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = _BROKEN_PIPE_STATUS
    except InputError as error:
        status, message = 1, f"Error: {error}"
    except Exception:
        status, message = 1, traceback.format_exc()
    if message:
        print(redact(message), file=sys.stderr)
    if "triton" not in sys.modules:  # torch.optim loads it, and it lists uncollected objects
        gc.freeze()  # skips the garbage collection at exit
    sys.exit(status)
