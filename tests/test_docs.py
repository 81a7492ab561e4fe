"""The manual's examples run, and print the output that the pages show.

With FITPATH_UPDATE_DOCS=1, the shown lines are rewritten with the current numbers. The presets, the
engines and the commands that start a server have tests of their own.
"""

import math
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass, field, fields
from decimal import Decimal
from pathlib import Path

import pytest

from fitpath.config.schema import SECTIONS

ROOT = Path(__file__).parents[1]
TUTORIAL = ROOT / "docs" / "tutorial.md"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^```(console|python|yaml|text)\n(.*?)^```", re.MULTILINE | re.DOTALL)
SERVERS = ("fitpath ui", "mlflow models serve")
GENERATED_ID = re.compile(r"\b[0-9a-f]{32}\b|\bexperiment-[0-9a-f]{8}\b")
NUMBER = re.compile(r"(?<!\w)-?(?:\d{1,3}(?:,\d{3})+(?![^ ])|\d+(?:\.\d+)?(?:e[-+]\d+)?)")


@dataclass
class Example:
    command: str
    shown_lines: list[int] = field(default_factory=list)  # indices into the page's lines


def parse_page(text):
    """Return the page's files by name, and its examples. Its Python blocks form the last one."""
    files, examples, script = {}, [], Example("python examples.py")
    for block in BLOCK.finditer(text):
        language, code = block.groups()
        numbered_lines = enumerate(code.splitlines(), text.count("\n", 0, block.start(2)))
        if name := re.match(r"# (\S+\.(?:py|yaml))\n", code):
            files[name[1]] = code
        elif language == "python":
            files["examples.py"] = files.get("examples.py", "") + code
        elif language == "text":
            script.shown_lines += [index for index, _ in numbered_lines]
        elif language == "console":
            for index, line in numbered_lines:
                if line.startswith("$ "):
                    examples.append(Example(line.removeprefix("$ ")))
                elif examples[-1].command.endswith("\\"):
                    examples[-1].command += "\n" + line
                elif line != "...":
                    examples[-1].shown_lines.append(index)
    return files, examples + [script] * ("examples.py" in files)


def split_line(line):
    """Return the words of `line` with its numbers and ids masked, and its numbers."""
    line = GENERATED_ID.sub("ID", line)
    numbers = [Decimal(number.replace(",", "")) for number in NUMBER.findall(line)]
    return NUMBER.sub("#", line).split(), numbers


def are_numbers_close(shown_line, printed_line):
    """Whether each number is within 10%, or within one unit of its last shown digit."""
    pairs = zip(split_line(shown_line)[1], split_line(printed_line)[1], strict=True)
    return all(
        math.isclose(shown, printed, rel_tol=0.1, abs_tol=10 ** shown.as_tuple().exponent + 1e-9)
        for shown, printed in pairs
    )


def match_lines(shown_lines, output):
    """Return the next line of `output` with the words of each of `shown_lines`, or None."""
    remaining = iter(output.splitlines())
    return [
        next((line for line in remaining if split_line(line)[0] == split_line(shown)[0]), None)
        for shown in shown_lines
    ]


def run_command(bench, command, expects_error):
    """Return the standard output of the shell line `command`, or its standard error if it fails."""
    program, *words = shlex.split(command.replace("\\\n", ""))
    if program == "fitpath":  # preloaded, as a new interpreter takes seconds
        arguments = [next(bench.directory.glob(w)) if "/*/" in w else w for w in words]
        process = bench.run(*arguments, expect_failure=expects_error)
    else:
        process = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command.replace("train.py", f"'{ROOT}/train.py'")],
            cwd=bench.directory,
            env=bench.env | {"MLFLOW_DISABLE_TELEMETRY": "true"},
            capture_output=True,
            text=True,
        )
        assert process.returncode == expects_error, f"{command}\n{process.stderr}"
    assert "Traceback" not in process.stderr
    return process.stderr if expects_error else process.stdout


def run_page(bench, page, run_id=""):
    """Run the examples of `page`. Return the last trained run's id, which RUN_ID stands for."""
    text, failures = page.read_text(), []
    lines, (files, examples) = text.splitlines(), parse_page(text)
    is_updating = bool(os.environ.get("FITPATH_UPDATE_DOCS"))
    for name, code in files.items():
        bench.write_file(name, code.replace("RUN_ID", run_id))
    for example in examples:
        if example.command.startswith(SERVERS):
            continue
        command = example.command.replace("RUN_ID", run_id)
        shown_lines = [lines[index] for index in example.shown_lines]
        expects_error = any(line.startswith("Error:") for line in shown_lines)
        output = run_command(bench, command, expects_error)
        if " train" in command and (match := re.search(r"Run id: +(\w+)", output)):
            run_id = match[1]
        matches = match_lines(shown_lines, output)
        for index, printed in zip(example.shown_lines, matches, strict=True):
            if printed is None or not (is_updating or are_numbers_close(lines[index], printed)):
                failures.append(f"{page.name}:{index + 1}: {lines[index]}\n$ {command}\n{output}")
                break
            lines[index] = printed
    if is_updating:
        page.write_text("\n".join(lines) + "\n")
    assert not failures, "\n".join(["These lines differ from the output:", *failures])
    return run_id


@pytest.fixture(scope="module")
def tutorial(make_bench):
    """The directory and the run's id that the tutorial leaves, from which every page continues."""
    bench = make_bench()
    return bench.directory, run_page(bench, TUTORIAL)


@pytest.mark.slow
@pytest.mark.parametrize(
    "page",
    [
        page
        for page in PAGES
        if page.name not in (TUTORIAL.name, "clusters.md") and BLOCK.search(page.read_text())
    ],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_examples_print_the_shown_output(bench, tutorial, page):
    directory, run_id = tutorial
    shutil.copytree(directory, bench.directory, dirs_exist_ok=True)
    run_page(bench, page, run_id)


def test_comparison_detects_other_words_numbers_and_order():
    output = "Model  ridge\nRMSE  1,020  ± 0.25\n"
    assert match_lines(["Model ridge", "RMSE 990 ± 0.24"], output) == output.splitlines()
    assert match_lines(["Model lasso"], output) == [None]
    assert match_lines(["RMSE 990 ± 0.24", "Model ridge"], output)[1] is None
    assert are_numbers_close("RMSE 990 ± 0.24", "RMSE 1,020 ± 0.25")
    assert not are_numbers_close("RMSE 990 ± 0.24", "RMSE 1,200 ± 0.25")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    for link in re.findall(r"\]\(([^):]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_pages_named_in_the_source_exist():
    sources = [*(ROOT / "src").rglob("*.py"), *(ROOT / "conf").rglob("*.yaml")]
    names = {name for path in sources for name in re.findall(r"docs/\S+\.md", path.read_text())}
    assert names and {name for name in names if not (ROOT / name).exists()} == set()


def test_every_key_is_documented():
    text = (ROOT / "docs" / "reference" / "config.md").read_text()
    keys = {field.name for kind in SECTIONS.values() for field in fields(kind)} - {"name", "source"}
    assert {key for key in keys if not re.search(rf"[`.]{key}`", text)} == set()
