"""Runs each `fitpath` command of the tests in a fork of one process that has done the imports.

The imports take several times as long as a small command. Stdin is a Unix socket. Each message is a
JSON request with three pipes: for stdout, for stderr, and for the process id and the exit code.
"""

import atexit
import gc
import json
import os
import runpy
import socket
import sys
from importlib import import_module
from pathlib import Path

PRELOADED_MODULES = """
    fitpath.cli.train fitpath.experiment.run fitpath.report.render fitpath.tracking.contents
    lightgbm matplotlib.backends.backend_agg mlflow.artifacts mlflow.pyfunc
    mlflow.store.model_registry.sqlalchemy_store mlflow.store.tracking.sqlalchemy_store
    sklearn.datasets torch._dynamo
    """


def preload_libraries():
    gc.disable()
    for name in PRELOADED_MODULES.split():
        import_module(name)
    import_module("numba").njit(lambda: 0)()  # Numba loads most of itself on the first call
    import_module("sqlalchemy.orm").configure_mappers()
    gc.freeze()
    gc.enable()


def serve_requests():
    """Forks a supervisor for each request. Returns only in its child, which is the command."""
    connection = socket.socket(fileno=os.dup(0))
    while (message := socket.recv_fds(connection, 1, 3))[0]:
        stdout, stderr, status = message[1]
        with connection.makefile() as file:
            request = json.loads(file.readline())
        if not os.fork():
            connection.close()
            fork_command(stdout, stderr, status)
            return request
        for descriptor in message[1]:
            os.close(descriptor)
    os._exit(0)


def fork_command(stdout, stderr, status):
    """Returns in a child with its own session. The parent reports the child's exit code."""
    if pid := os.fork():
        os.close(stdout)
        os.close(stderr)
        os.write(status, b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    os.setsid()
    os.write(status, b"%d\n" % os.getpid())
    os.close(status)
    for target, source in enumerate([os.open(os.devnull, os.O_RDONLY), stdout, stderr]):
        os.dup2(source, target)
        os.close(source)


def run_command(arguments, directory):
    """Runs the console script, and returns its exit code."""
    os.chdir(directory)
    script = Path(sys.executable).with_name("fitpath")
    sys.argv[1:], sys.path[0] = arguments, str(script.parent)
    try:
        runpy.run_path(str(script), run_name="__main__")
    except SystemExit as error:
        return error.code or 0


def exit_without_teardown():
    try:
        sys.stdout.flush()
    except OSError:
        os._exit(120)  # as the interpreter does
    os._exit(exit_code)


if __name__ == "__main__":
    exit_code = 1
    atexit.register(exit_without_teardown)  # the first to be registered is the last to run
    preload_libraries()
    exit_code = run_command(**serve_requests())
