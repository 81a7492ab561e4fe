"""Redraw docs/figures: each preset's figure, by running the preset, and the manual's others."""

import io
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from fitpath.experiment.run import load_run_table, run_experiment
from fitpath.report.charts import build_charts
from fitpath.report.lessons import LESSONS
from fitpath.report.marks import BLACK, GREEN, Mark, Panel, Plot
from fitpath.report.render import render_png
from fitpath.settings import GeneratedSettings, ModelSettings, Settings, TrainingSettings

ROOT = Path(__file__).parents[1]


def draw_preset(name: str, work_directory: Path) -> bytes:
    command = [sys.executable, ROOT / "train.py", f"experiment={name}"]
    subprocess.run(
        [*command, f"tracking.uri=sqlite:///{work_directory}/mlflow.db"],
        cwd=work_directory,
        check=True,
    )
    return next(work_directory.rglob(f"{name}.png")).read_bytes()


def draw_tutorial_effects(work_directory: Path) -> bytes:
    """Run the tutorial's script and its `fitpath train`, and return that run's effects.png."""
    text = (ROOT / "docs" / "tutorial.md").read_text()
    (script,) = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    (overrides,) = re.findall(r"^\$ fitpath train (.*)", text, re.MULTILINE)
    for arguments in (["-c", script], [str(ROOT / "train.py"), *overrides.split()]):
        subprocess.run([sys.executable, *arguments], cwd=work_directory, check=True)
    return next(work_directory.rglob("effects.png")).read_bytes()


def build_panels(data: GeneratedSettings, model: ModelSettings) -> dict[str, Panel]:
    settings = Settings(data, model, TrainingSettings(name="exact"))
    plots = build_charts(run_experiment(settings, load_run_table(settings))).plots
    return {name: plot.panels[0] for name, plot in plots.items()}


def draw_headline() -> bytes:
    sine = GeneratedSettings(seed=2, n_train=30)
    unpenalized, penalized = (
        build_panels(sine, ModelSettings(name, degree=15)) for name in ("ols", "lasso")
    )
    moons = GeneratedSettings("moons", seed=42, n_train=375, n_test=125)
    boosted = build_panels(moons, ModelSettings("adaboost", algorithm="samme_r", learning_rate=0.1))

    def get_marks_by_label(panel: Panel) -> dict[str, Mark]:
        return {getattr(mark, "label", ""): mark for mark in panel.marks}

    fit = get_marks_by_label(penalized["fit"])
    fits = [
        replace(fit["training"], label=""),
        replace(
            get_marks_by_label(unpenalized["fit"])["fit"],
            label="least squares",
            color=BLACK,
            width=0.9,
        ),
        replace(fit["fit"], label="lasso", color=GREEN),
    ]
    regions, *scatters = boosted["boundary"].marks
    boundary = [regions, *(replace(mark, label="") for mark in scatters)]
    headline_panels = [
        replace(penalized["fit"], marks=fits, title="Two polynomials of degree 15"),
        replace(penalized["lambda_curve"], title="Validation picks the penalty"),
        replace(boosted["boundary"], marks=boundary, title="...or AdaBoost's rounds"),
    ]
    return render_png(
        Plot(
            "Fit a path, score it, pick a point",
            headline_panels,
            column_count=3,
            width=2.5,
            height=2.1,
        )
    )


def save_figure(name: str, content: bytes) -> None:
    """Save the PNG `content` as NAME.png, with a palette to reduce its size."""
    image = Image.open(io.BytesIO(content)).quantize(256, Image.Quantize.MAXCOVERAGE)
    image.save(ROOT / "docs" / "figures" / f"{name}.png", optimize=True)


def main(names: list[str]) -> None:
    for name in names or [*LESSONS, "headline", "effects"]:
        with TemporaryDirectory() as work_directory:
            if name == "headline":
                save_figure(name, draw_headline())
            elif name == "effects":
                save_figure(name, draw_tutorial_effects(Path(work_directory)))
            else:
                save_figure(name, draw_preset(name, Path(work_directory)))


if __name__ == "__main__":
    main(sys.argv[1:])
