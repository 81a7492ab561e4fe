"""Where the rows come from, and how a file is read."""

import re
from dataclasses import dataclass
from typing import Any

from fitpath.inference.errors import InputError
from fitpath.settings.checks import is_number, require, require_between, require_choice
from fitpath.settings.defaults import GroupDefaults

SEPARATORS = {"tab": "\t", "semicolon": ";", "pipe": "|", "comma": ",", "space": " "}

_bundled = GroupDefaults("data", "diabetes")
_generated = GroupDefaults("data", "sine")
_table = GroupDefaults("data", "table")


@dataclass
class DataSettings:
    """What every source of data has. By itself, one of scikit-learn's bundled sets."""

    name: str = _bundled["name"]
    seed: int = _bundled["seed"]
    test_size: float = _bundled["test_size"]
    task: str = _bundled["task"]
    log: list[str] = _bundled["log"]
    clip: Any = _bundled["clip"]

    def __post_init__(self) -> None:
        require(self.seed >= 0, "data.seed", self.seed, "0 or more")
        require(0 <= self.test_size < 1, "data.test_size", self.test_size, "a fraction in [0, 1)")
        require_choice("data.task", self.task, ("auto", "regression", "classification"))
        valid = self.clip in ("auto", "range", True, False) or (
            is_number(self.clip) and 0 < self.clip < 0.5
        )
        require(valid, "data.clip", self.clip, "auto, range, true, false or a fraction below 0.5")


@_generated.prefer_named_option
@dataclass
class GeneratedSettings(DataSettings):
    """A generated data set, which has its own test rows."""

    name: str = _generated["name"]
    n_train: int = _generated["n_train"]
    n_test: int = _generated["n_test"]
    label_noise: float = _generated["label_noise"]

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.n_train >= 2, "data.n_train", self.n_train, "2 or more")
        require(self.n_test >= 0, "data.n_test", self.n_test, "0 or more")
        require_between("data.label_noise", self.label_noise, 0, 0.5)


@dataclass
class TableSettings(DataSettings):
    """A file or a data frame; conf/data/table.yaml describes the keys."""

    name: str = _table["name"]
    clip: Any = _table["clip"]
    path: str = _table["path"]
    target: str = _table["target"]
    source: Any = None  # a factory of an object whose read() gives a data frame, in place of a path
    test_path: str = _table["test_path"]
    test_column: str = _table["test_column"]
    test_value: str = _table["test_value"]
    features: list[str] = _table["features"]
    drop: list[str] = _table["drop"]
    categorical: list[str] = _table["categorical"]
    weight: str = _table["weight"]
    exposure: str = _table["exposure"]
    frequency: str = _table["frequency"]
    ordinal: dict[str, Any] = _table["ordinal"]
    positive: str = _table["positive"]
    missing: list[str] = _table["missing"]
    missing_codes: bool = _table["missing_codes"]
    case_sensitive: Any = _table["case_sensitive"]
    skip_totals: bool = _table["skip_totals"]
    encoding: str = _table["encoding"]
    separator: str = _table["separator"]
    decimal: str = _table["decimal"]
    header: str = _table["header"]
    sheet: str = _table["sheet"]
    date_format: str = _table["date_format"]
    time_format: str = _table["time_format"]
    skip_lines: list[int] = _table["skip_lines"]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.path and self.source is None:
            raise InputError("Name the file to read, as in data.path=houses.csv.")
        if not self.target:
            raise InputError("Name the column to predict, as in data.target=price.")
        for name, levels in self.ordinal.items():
            is_list = isinstance(levels, list | tuple) and len(levels) > 0
            valid = levels == "sorted" or (is_list and len(set(map(str, levels))) == len(levels))
            require(valid, f"data.ordinal.{name}", levels, "a list of distinct levels, or sorted")
        require_choice("data.time_format", self.time_format, ("auto", "clock", "h:mm", "m:ss"))
        valid = self.case_sensitive in ("auto", True, False)
        require(valid, "data.case_sensitive", self.case_sensitive, "auto, true or false")
        validate_read_options(self)


def validate_read_options(options: Any) -> None:
    """Raise InputError if a file-reading key of `options` is invalid. Prediction takes them too."""
    try:
        "".encode("utf-8" if options.encoding == "auto" else options.encoding)
    except LookupError:
        require(False, "data.encoding", options.encoding, "a codec such as utf-8 or cp949")
    if options.separator in ('"', "\n") or len(options.separator.replace("\\t", "\t")) != 1:
        require_choice("data.separator", options.separator, ("auto", *SEPARATORS))
    if options.decimal not in (".", ","):
        require_choice("data.decimal", options.decimal, ("auto", "point", "comma"))
    valid = re.fullmatch(r"auto|none|[0-9]+", str(options.header)) is not None
    require(valid, "data.header", options.header, "auto, none or a line number")
    valid = options.date_format in ("auto", "dmy", "mdy", "ymd") or "%" in options.date_format
    require(valid, "data.date_format", options.date_format, "dmy, mdy, ymd or such as %d.%m.%Y")
