"""The commands, their arguments and their help."""

import shlex
from argparse import SUPPRESS, ArgumentParser, Namespace, RawDescriptionHelpFormatter
from collections.abc import Callable, Sequence
from pathlib import Path

import fitpath

TRAIN_EPILOG = """\
examples:
  fitpath train model=lasso
  fitpath train data=table data.path=houses.csv data.target=price model=lasso model.degree=2
  fitpath train data=moons model=adaboost model.n_estimators=100
  fitpath train -m model=ridge,lasso,adaboost model.degree=1,2,3 sweep.n_jobs=4
  fitpath train experiment=early_stopping
  fitpath train downloads/config.yaml             repeat a logged run
  fitpath train data=table --cfg job              list every key and its value

choices:
{choices}

common keys:
  data.path data.target data.drop=[a,b] data.categorical=[c] data.test_size=0.2
  model.degree model.lam=auto|0.1|[0.1,1] model.n_estimators model.max_depth
  training.lr training.max_steps validation.folds validation.metric validation.rule=min|1se
  tracking.uri tracking.experiment sweep.n_jobs sweep.force=true
"""
PREDICT_EPILOG = """\
examples:
  fitpath predict 3f2a9c0e8b7d4e1fa6c5b4d3e2f1a0b9 new.csv -o out.csv
  fitpath predict fitpath new.xlsx --sheet March      the best run of the experiment 'fitpath'
"""
EXPORT_EPILOG = """\
examples:
  fitpath export 3f2a9c0e8b7d4e1fa6c5b4d3e2f1a0b9 -o model.py
  fitpath export fitpath -o model.sql --dialect postgres --table houses --keep id
"""
READING_OPTION_HELP = {
    "encoding": "such as cp949",
    "separator": "one character, or comma, semicolon, tab, pipe or space",
    "decimal": "point or comma",
    "header": "the line of the column names, or none",
    "sheet": "its name or number",
    "date-format": "dmy, mdy, ymd or a pattern",
}
MODEL_HELP = "a run's id; or a sweep's id or an experiment's name, for its best run"
RUNS_HELP = "run ids, sweeps' run ids or experiments' names"


def parse_arguments(arguments: Sequence[str], conf: Path) -> Namespace:
    """Parses a command line. The help lists the options in the config directory `conf`."""
    parser = ArgumentParser(
        "fitpath",
        description=fitpath.__doc__,
        epilog="Start with `fitpath train model=lasso`. Each command has its own --help.",
    )
    parser.add_argument("--version", action="version", version=f"fitpath {fitpath.__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def add_command(name: str, summary: str, epilog: str = "") -> ArgumentParser:
        subparser = commands.add_parser(
            name,
            help=summary,
            description=f"{summary[0].upper()}{summary[1:]}.",
            epilog=epilog,
            formatter_class=RawDescriptionHelpFormatter,
        )
        subparser.set_defaults(command=name)
        if name != "train":
            store = "default: MLFLOW_TRACKING_URI, else mlflow.db in this directory"
            subparser.add_argument("--tracking-uri", default="", metavar="URI", help=store)
        return subparser

    epilog = TRAIN_EPILOG.format(choices=_format_choices(conf))
    add = add_command(
        "train", "fit, validate and log a model, or a sweep of them", epilog
    ).add_argument
    add("overrides", nargs="*", metavar="KEY=VALUE", help="a choice or a key; see below")
    add(
        "-m", "--multirun", action="store_true", help="sweep over values such as a,b and range(1,9)"
    )
    add("-cd", "--config-dir", type=Path, metavar="DIR", help="your own configs (default: ./conf)")
    add("-cp", "--config-path", type=Path, metavar="DIR", help="the primary config's directory")
    add("-cn", "--config-name", default="config", metavar="NAME", help="the primary config's name")
    add("-c", "--cfg", choices=["job", "hydra", "all"], help="print the config instead of running")
    add("-i", "--info", nargs="?", const="all", metavar="TOPIC", help="print how Hydra composes it")
    add("-p", "--package", help=SUPPRESS)
    add("--resolve", action="store_true", help=SUPPRESS)

    add = add_command(
        "predict", "add a model's predictions to a table", PREDICT_EPILOG
    ).add_argument
    add("run", help=MODEL_HELP)
    add("table", help="a table file, with the columns that the model was given")
    add("--threshold", type=float, metavar="P", help="call a row positive from this probability up")
    add("-o", "--output", type=Path, metavar="CSV", help="default: TABLE-predictions.csv, here")
    add("--explain", action="store_true", help="add each column's contribution to each prediction")
    _add_reading_options(add, "predict for totals too")

    add = add_command(
        "evaluate", "score a saved model on labelled rows, and report drift"
    ).add_argument
    add("run", help=MODEL_HELP)
    add("table", help="a table file, with the model's columns and its target")
    _add_reading_options(add, "score totals too")

    add = add_command(
        "compare", "rank runs by validation score, and write an HTML report"
    ).add_argument
    add("runs", nargs="*", metavar="RUN", help=f"{RUNS_HELP} (default: the experiment 'fitpath')")
    add(
        "-o", "--output", type=Path, default="comparison", metavar="DIR", help="default: comparison"
    )

    add = add_command(
        "export", "write a model as plain Python or as SQL", EXPORT_EPILOG
    ).add_argument
    add("run", help=MODEL_HELP)
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="NAME.py or NAME.sql")
    add("--threshold", type=float, metavar="P", help="call a row positive from this probability up")
    add("--dialect", choices=["sqlite", "postgres", "duckdb"], help="default: sqlite")
    add("--table", metavar="NAME", help="the table or view that the SQL reads (default: input)")
    add("--schema", metavar="NAME", help="that table's schema")
    add("--keep", nargs="+", metavar="COLUMN", help="columns that the SQL copies, such as a key")

    add = add_command("ui", "serve MLflow's UI on this machine, and print the link").add_argument
    add("experiment", nargs="?", default="", help="whose runs to link to (default: fitpath)")
    add("--port", type=int, default=0, help="default: 5000, or any that is free")

    add = add_command(
        "figures", "draw the figures of a sweep's runs, also in their reports"
    ).add_argument
    add("runs", nargs="+", metavar="RUN", help=RUNS_HELP)
    add("-o", "--output", type=Path, metavar="DIR", help="also keep them in DIR/RUN_ID")

    add = add_command("upload", "log the runs that were kept when their store failed").add_argument
    add("directories", nargs="*", type=Path, metavar="DIR", help="default: all in ./fitpath-unsent")

    if arguments and (subparser := commands.choices.get(arguments[0])):
        # Intermixed, so that -m may appear anywhere.
        options, unknown = subparser.parse_known_intermixed_args(
            _join_mlproject_pairs(arguments[1:])
        )
        if unknown:
            hint = ". Settings have no dashes: model=lasso" * (options.command == "train")
            subparser.error(f"unrecognized arguments: {' '.join(unknown)}{hint}")
        return options
    if arguments and "=" in arguments[0]:
        parser.error(f"name the command first: fitpath train {shlex.join(arguments)}")
    return parser.parse_args(arguments or ["--help"])


def _add_reading_options(add: Callable[..., object], totals_help: str) -> None:
    for name, description in READING_OPTION_HELP.items():
        add(f"--{name}", default="auto", help=f"{description} (default: detected)")
    add("--skip-lines", type=int, nargs="+", default=[], metavar="N", help="lines to leave out")
    add(
        "--missing", nargs="+", default=[], metavar="TEXT", help="more spellings of a missing value"
    )
    add("--keep-totals", dest="skip_totals", action="store_false", help=totals_help)


def _join_mlproject_pairs(arguments: Sequence[str]) -> Sequence[str]:
    """`mlflow run` passes -P KEY=VALUE as --KEY VALUE, after the --pairs of MLproject."""
    if "--pairs" not in arguments:
        return arguments
    start = arguments.index("--pairs")
    pairs = zip(arguments[start + 1 :: 2], arguments[start + 2 :: 2], strict=False)
    return [*arguments[:start], *(f"{key.removeprefix('--')}={value}" for key, value in pairs)]


def _format_choices(conf: Path) -> str:
    lines = []
    groups = ("data", "model", "model.learner", "training", "validation", "experiment", "engine")
    for group in groups:
        pattern = f"{group.replace('.', '/')}/*.yaml"
        names = {
            file.stem for directory in (conf, Path("conf")) for file in directory.glob(pattern)
        }
        lines.append(f"  {group:<15}{', '.join(sorted(names))}")
    return "\n".join(lines)
