"""Runs ranked by validation score, within each set of runs that share their folds."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fitpath.report.text import (
    format_count,
    format_metric_name,
    format_name_list,
    format_number,
    format_status,
    format_table,
    format_with_error,
    shorten_name,
)
from fitpath.selection.choice import compute_mean_and_error
from fitpath.settings.validation import get_loss_sign

TIE_STANDARD_ERRORS = 2
TIE_NOTE = (
    "≈ marks runs that these folds cannot tell from the best: within two paired standard errors."
)
MAX_PRINTED_RUNS = 20


@dataclass(frozen=True)
class RunSummary:
    """What a leaderboard needs of a tracked run. The scores are in `metric`, one for each fold."""

    run_id: str
    name: str
    params: dict[str, str]
    metrics: dict[str, float]
    metric: str
    fold_scores: tuple[float, ...]
    baseline_scores: tuple[float, ...]
    split_digest: str
    status: str
    command_time: int = 0  # when the command that trained it ran; the later one wins a tie
    target: str = ""  # empty if the run did not record it

    @property
    def score(self) -> float:
        """The validation score, or NaN."""
        return self.metrics.get(f"val_{self.metric}", math.nan)

    @property
    def test_score(self) -> float:
        """The test score, or NaN."""
        return self.metrics.get(f"test_{self.metric}", math.nan)


@dataclass(frozen=True)
class LeaderboardEntry:
    """A run's rank. The standard errors are NaN if there is only one fold."""

    run: RunSummary
    rank: int  # from 1; 0 for a run without a validation score
    standard_error: float = math.nan
    gap: float = math.nan  # the mean over the folds of the loss minus the best run's
    gap_error: float = math.nan

    @property
    def is_tied(self) -> bool:
        """Whether the gap to the best run is within the folds' noise."""
        return self.gap <= TIE_STANDARD_ERRORS * self.gap_error


@dataclass(frozen=True)
class Leaderboard:
    """Comparable runs, best first, followed by those without a validation score."""

    metric: str
    entries: list[LeaderboardEntry]
    baseline: float  # the validation score of predicting the mean or the class priors

    @property
    def ranked(self) -> list[RunSummary]:
        """The runs that have a validation score, best first."""
        return [entry.run for entry in self.entries if entry.rank]

    @property
    def best(self) -> RunSummary | None:
        """The winner, unless no run has a validation score."""
        return self.entries[0].run if self.entries[0].rank else None

    @cached_property
    def differing_keys(self) -> list[str]:
        """The config keys that tell the runs apart, those that select an option first."""
        runs = [entry.run.params for entry in self.entries]
        keys = sorted({key for params in runs for key in params})
        option_keys = [key for key in keys if key.endswith(".name")]
        differing = {key for key in keys if len({p[key] for p in runs if key in p}) > 1}
        # A key's absence is a difference only between runs that select the same options.
        first_keys: dict[tuple[str | None, ...], set[str]] = {}
        for params in runs:
            options = tuple(params.get(key) for key in option_keys)
            differing |= first_keys.setdefault(options, set(params)) ^ set(params)
        return sorted(differing, key=lambda key: (key not in option_keys, key))

    def format_label(self, run: RunSummary, *extra_keys: str) -> str:
        """Return the name of `run`, then what it omits of `extra_keys` and the differing keys."""
        parts = [run.name]
        for key in dict.fromkeys([*extra_keys, *self.differing_keys]):
            if key not in run.params:
                continue
            value, short_key = run.params[key], key.removesuffix(".name").removeprefix("model.")
            is_option = key.endswith(".name")
            mention = rf"{re.escape(value)}\b" if is_option else re.escape(key.split(".")[-1]) + "="
            if not re.search(rf"\b{mention}", run.name):
                parts.append(f"{short_key}={shorten_name(value)}")
        return ", ".join(parts)

    def format_title(self) -> str:
        """Return a heading that says what is ranked, and by which metric."""
        run, subject = self.entries[0].run, format_count(len(self.entries), "run")
        if models := sorted({e.run.params.get("model.name", "") for e in self.entries} - {""}):
            subject += f" of {format_name_list(models)}"
        if data := run.params.get("data.path") or run.params.get("data.name"):
            subject += f" on {shorten_name(data, 48)}"
            if "n_rows" in run.metrics:
                subject += f" ({run.metrics['n_rows']:,.0f} rows)"
        if run.target:
            subject += f", predicting {shorten_name(run.target)}"
        if keys := [key.removesuffix(".name") for key in self.differing_keys]:
            subject += f", differing in {format_name_list(keys, 4)}"
        if not self.best:
            return f"{subject}; unranked, without a validation score"
        return f"{subject}; ranked by validation {format_metric_name(self.metric)}"

    def format_verdict(self) -> str:
        """Return the winner and how certain its lead is, or "" if there is no winner."""
        if not (best := self.best):
            return ""
        is_unnamed = best.target and f" for {best.target}" not in best.name
        target = f", predicting {shorten_name(best.target)}" if is_unnamed else ","
        text = (
            f"Best: {self.format_label(best, 'model.name')}{target} with validation "
            f"{format_metric_name(self.metric)} {format_number(best.score)}"
        )
        if math.isfinite(self.baseline):
            is_better = get_loss_sign(self.metric) * (best.score - self.baseline) < 0
            relation = "against" if is_better else "no better than"
            text += f", {relation} {format_number(self.baseline)} for the trivial baseline"
        if len(self.ranked) == 1:
            return f"{text}."
        if math.isnan(self.entries[0].standard_error):
            return f"{text}. With one validation set, nothing says how sure that is."
        if tie_count := sum(entry.is_tied for entry in self.entries[1:]):
            return f"{text}. {format_count(tie_count, 'other run')} cannot be told from it."
        return f"{text}. It leads every other run by over two paired standard errors."

    def format_rows(self, max_count: int | None = None) -> list[list[str]]:
        """Return a header row, the cells of the first `max_count` entries, and the baseline's."""
        name, metrics = format_metric_name(self.metric), self.entries[0].run.metrics
        scores = [f"validation {name}", "behind the best", f"test {name}", "validation AUC"]
        rows = [["", "", "run", *scores, "status"]]
        for entry in self.entries[:max_count]:
            run, is_behind = entry.run, entry.rank > 1
            rows.append(
                [
                    str(entry.rank or "-"),
                    "≈" if is_behind and entry.is_tied else "",
                    self.format_label(run),
                    format_with_error(run.score, entry.standard_error),
                    format_with_error(entry.gap, entry.gap_error, 2) if is_behind else "",
                    format_number(run.test_score),
                    format_number(run.metrics.get("val_auc", math.nan)),
                    format_status(run.status),
                ]
            )
        test = format_number(metrics.get(f"baseline_test_{self.metric}", math.nan))
        if (validation := format_number(self.baseline)) or test:
            rows.append(["", "", "trivial baseline", validation, "", test, "", ""])
        # Log loss and accuracy say little about how well a rare class is detected.
        has_auc = self.metric != "auc" and "val_auc" in metrics
        return rows if has_auc else [[*row[:-2], row[-1]] for row in rows]

    def format_text(self) -> str:
        """Return the title, the first entries and the verdict, for the terminal."""
        rows = [[shorten_name(c, 70) for c in row] for row in self.format_rows(MAX_PRINTED_RUNS)]
        nonempty = [j for j in range(len(rows[0])) if any(row[j] for row in rows[1:])]
        alignments = "".join("<" if rows[0][j] in ("run", "status") else ">" for j in nonempty)
        table = format_table([[row[j] for j in nonempty] for row in rows], alignments)
        lines = [f"{self.format_title()}:", *table]
        if len(self.entries) > MAX_PRINTED_RUNS:
            omitted_count = len(self.entries) - MAX_PRINTED_RUNS
            lines.append(f"... and {omitted_count:,} more, in leaderboard.csv")
        if any(row[1] for row in rows):
            lines.append(TIE_NOTE)
        return "\n".join(filter(None, [*lines, self.format_verdict()]))


def rank_runs(runs: Iterable[RunSummary]) -> list[Leaderboard]:
    """Return a leaderboard for each set of comparable `runs`, by descending ranked-run count."""
    groups = defaultdict(list)
    for run in runs:
        # Each objective has its own deviance.
        keys = ("model.objective", "model.power", "model.delta") * (run.metric == "deviance")
        groups[run.split_digest, run.metric, *map(run.params.get, keys)].append(run)
    boards = [_build_leaderboard(group) for group in groups.values()]
    return sorted(boards, key=lambda board: -len(board.ranked))


def _build_leaderboard(runs: Sequence[RunSummary]) -> Leaderboard:
    metric = runs[0].metric
    unranked = [LeaderboardEntry(run, 0) for run in runs if not math.isfinite(run.score)]
    scored = [run for run in runs if math.isfinite(run.score)]
    if not scored:
        return Leaderboard(metric, unranked, math.nan)
    sign = get_loss_sign(metric)
    # Ties must not depend on the input order, which differs between a sweep and `predict`.
    scored.sort(key=lambda run: (sign * run.score, -run.command_time, run.name, run.run_id))
    fold_scores = np.full((max(len(run.fold_scores) for run in scored) or 1, len(scored)), np.nan)
    for column, run in zip(fold_scores.T, scored, strict=True):
        column[: len(run.fold_scores)] = run.fold_scores
    repeat_count = int(scored[0].params.get("validation.repeats", 1))
    errors = compute_mean_and_error(fold_scores, repeat_count)[1]
    losses = sign * fold_scores
    gaps, gap_errors = compute_mean_and_error(losses - losses[:, :1], repeat_count)
    entries = [
        LeaderboardEntry(run, i + 1, float(errors[i]), float(gaps[i]), float(gap_errors[i]))
        for i, run in enumerate(scored)
    ]
    baseline = compute_mean_and_error(np.array(scored[0].baseline_scores, float))[0]
    return Leaderboard(metric, entries + unranked, float(baseline))
