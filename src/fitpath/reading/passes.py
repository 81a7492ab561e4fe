"""Reading a source in as few passes as possible, with the result of reading it whole."""

from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from fitpath.inference.errors import InputError
from fitpath.progress import Progress
from fitpath.reading.blocks import Source
from fitpath.reading.parsed_rows import ParsedRows
from fitpath.reading.plan import FormatResolver, Plan, create_profile, plan_training
from fitpath.reading.profiles import TableProfile
from fitpath.reading.roles import Roles
from fitpath.reading.totals import find_summed_rows
from fitpath.settings import TableSettings

_TOTAL_REASON = "a sum of other rows (data.skip_totals)"


def read_training_rows(
    source: Source,
    settings: TableSettings,
    roles: Roles,
    task: str,
    is_grouped: bool,
    progress: Progress,
) -> ParsedRows:
    """Infer the columns of the training `source`, and parse its rows."""
    profile = create_profile(source, settings, roles)
    rows = _parse_source(
        profile, lambda: plan_training(profile, settings, roles, task, is_grouped), roles, progress
    )
    if settings.missing_codes:
        rows = _apply_missing_codes(rows, roles, task, progress)
    return _check_rows(rows, roles)


def read_test_rows(
    source: Source, options: TableSettings, roles: Roles, training_plan: Plan, progress: Progress
) -> ParsedRows:
    """Parse the test file `source` into the columns that `training_plan` keeps."""
    entries = {name: entry for name, entry in training_plan.items() if not entry.exclusion_reason}
    resolver = FormatResolver(source, [entry.column for entry in entries.values()], options)

    def make_plan() -> Plan:
        resolved = zip(entries.items(), resolver.resolve().items(), strict=True)
        return {name: replace(entry, index=j, column=c) for (name, entry), (j, c) in resolved}

    return _check_rows(_parse_source(resolver.profile, make_plan, roles, progress), roles)


def _parse_source(
    profile: TableProfile, make_plan: Callable[[], Plan], roles: Roles, progress: Progress
) -> ParsedRows:
    """Parse the rows under the plan that `make_plan` derives from the complete `profile`.

    A large source is parsed speculatively while it is profiled, under the plan from its first
    blocks, and again only if the final plan differs.
    """
    source, skip_totals = profile.source, profile.options.skip_totals
    head, remaining = profile.start()
    if not head:
        raise InputError(f"{source.name} has no rows under its header.")
    rows = None
    if not profile.is_complete:
        blocks = chain((head.pop(0) for _ in range(len(head))), profile.observe(remaining))
        with suppress(InputError):  # if it is real, it recurs below
            rows = ParsedRows(source, blocks, make_plan(), roles, progress)
    profile.complete()
    if skip_totals and (lines := profile.edge_rows.find_totals(source)):
        source.record_skipped(lines, _TOTAL_REASON)
        source.excluded_lines += lines
        rows, profile.is_complete = None, False
        profile.complete()

    plan = make_plan()
    if rows is None or rows.plan != plan:
        del rows  # frees its buffer
        rows = ParsedRows(source, source.iter_blocks(), plan, roles, progress)
    if skip_totals and plan[roles.target].column.kind == "number":
        is_summed = find_summed_rows(rows.vectors[roles.target], rows.has_subtotal_label)
        if lines := rows.lines[is_summed].tolist():
            source.record_skipped(lines, _TOTAL_REASON)
            return _parse_again(rows, plan, roles, progress, lines)
    return rows


def _apply_missing_codes(
    rows: ParsedRows, roles: Roles, task: str, progress: Progress
) -> ParsedRows:
    plan = dict(rows.plan)
    for name, entry in rows.plan.items():
        is_input = entry.role == "input" and name not in roles.vectors.values()
        is_regressed = entry.role == "target" and task != "classification"
        if (is_input or is_regressed) and (codes := rows.accumulators[name].find_missing_codes()):
            column = replace(entry.column, missing=(*entry.column.missing, *codes))
            plan[name] = replace(entry, column=column)
            rows.source.add_note(
                f"Read {' and '.join(codes)} in '{name}' as missing: it is a conventional code, "
                "far outside the other values (data.missing_codes)."
            )
    if plan == rows.plan:
        return rows
    return _parse_again(rows, plan, roles, progress, rows.summed_lines)


def _parse_again(
    rows: ParsedRows, plan: Plan, roles: Roles, progress: Progress, summed_lines: Collection[int]
) -> ParsedRows:
    del rows.buffer  # so that only one copy of the inputs exists
    return ParsedRows(rows.source, rows.source.iter_blocks(), plan, roles, progress, summed_lines)


def _check_rows(rows: ParsedRows, roles: Roles) -> ParsedRows:
    if rows.error:
        raise rows.error
    if not len(rows):
        raise InputError(
            f"No row of {rows.source.name} has a value for the target '{roles.target}'."
        )
    return rows
