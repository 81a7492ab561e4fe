"""Every kind of model gives `predict`'s results in Python and in each real database."""

from dataclasses import replace
from datetime import datetime
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fitpath.inference.blend import Blend
from fitpath.inference.intervals import ScaleFactor
from fitpath.inference.links import SoftmaxLink
from fitpath.inference.predictor import Predictor
from fitpath.inference.raw_encodings import RawEncoding
from fitpath.inference.response import Response, TargetTransform

STORED = Path(__file__).parents[1] / "stored" / "models"
CUSTOM_MODELS = ("module", "svc", "tree_classifier", "tree_regressor")
ADABOOST = "model=adaboost model.n_estimators=20 model.max_depth=3"
GBM = "model=gbm model.n_estimators=12 model.learning_rate=0.3"
MODELS = {
    "baseline": ("price", "model=baseline"),
    "ridge": ("price", "model=ridge model.degree=1"),
    "unguarded": ("price", "model=ridge model.degree=2 model.lam=1 data.clip=false"),
    "logs": ("price", "model=lasso model.degree=2 model.lam=0.5 data.log=[y,area]"),
    "poisson": ("count", "model=ridge model.degree=1 model.objective=poisson data.exposure=years"),
    "gamma": ("price", "model=ridge model.degree=1 model.objective=gamma"),
    "tweedie": ("count", "model=ridge model.degree=1 model.objective=tweedie model.power=1.9"),
    "logistic": ("flag", "model=logistic model.degree=1 model.threshold=0.2"),
    "multinomial": ("band", "model=logistic model.degree=2 model.lam=3"),
    "spline": ("price", "model=spline data.log=[y]"),
    "auto": ("flag", "model=auto data.drop=[sold,garden,years]"),
    "r2": ("price", ADABOOST),
    "samme": ("band", f"{ADABOOST} model.algorithm=samme"),
    "samme_r": ("band", f"{ADABOOST} model.algorithm=samme_r"),
    "gbm": ("price", f"{GBM} data.log=[y]"),
    "gbm_poisson": ("count", f"{GBM} model.objective=poisson data.exposure=years"),
    "gbm_flag": ("flag", f"{GBM} model.threshold=0.7"),
    "gbm_classes": ("band", GBM),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_export_agrees_with_predict(engine, fit_model, new_rows, name):
    engine.assert_agrees(fit_model(*MODELS[name]), new_rows)


@pytest.mark.parametrize("names", [("logs", "spline", "gbm"), ("multinomial", "gbm_classes")])
def test_a_blend_combines_its_members_scales(engine, fit_model, new_rows, names):
    members = [fit_model(*MODELS[name]) for name in names]
    first = members[0]
    transform = TargetTransform() if first.classes else TargetTransform(log_shift=5.0)
    blend = replace(
        first,
        encoding=RawEncoding.wrap(first.encoding, first.columns),
        module=Blend(members, [0.5, 0.3, 0.2][: len(members)], transform),
        response=Response(first.response.link, transform),
    )
    engine.assert_agrees(blend, new_rows)


def test_intervals_follow_each_calendar_part_and_column(engine, fit_model, new_rows):
    model = fit_model(*MODELS["ridge"])
    indices = {column.name: index for index, column in enumerate(model.columns)}
    factors = [
        ScaleFactor(indices["sold"], part, list(range(size - 1)), list(np.linspace(1, 2, size + 1)))
        for part, size in (("month", 12), ("weekday", 7), ("hour", 24))
    ]
    factors.append(ScaleFactor(indices["area"], "", [new_rows[0]["area"]], [0.5, 2, 3]))
    factors.append(ScaleFactor(indices["town"], "", [-0.5, 1.5], [4, 0.5, 2, 3]))
    model = replace(model, intervals=replace(model.intervals, factors=tuple(factors)))
    starts = [datetime(y, m, 1) for y in (1900, 1968, 2000, 2023, 2024) for m in range(1, 13)]
    moments = [start - pd.Timedelta(seconds=offset) for start in starts for offset in (0, 1)]
    engine.assert_agrees(model, new_rows + [new_rows[0] | {"sold": x} for x in moments])


@pytest.mark.filterwarnings("ignore:divide by zero")  # the logarithm of a prediction of 0
def test_extreme_outputs_neither_overflow_nor_underflow(engine, fit_model, new_rows):
    classifier = fit_model(*MODELS["multinomial"])
    engine.assert_agrees(replace(classifier, response=Response(SoftmaxLink(1e6))), new_rows)
    rows = [new_rows[0] | {"area": area} for area in (-1e9, 1e9)]
    for objective in ("data.log=[y]", "model.objective=tweedie model.power=1.99"):
        model = fit_model("price", f"model=ridge model.degree=1 data.clip=false {objective}")
        engine.assert_agrees(model, rows)


@pytest.mark.parametrize("exposure", [-1.0, None])
def test_an_invalid_exposure_is_an_error(engine, fit_model, new_rows, exposure):
    rows = [new_rows[0], new_rows[0] | {"years": exposure}]
    with pytest.raises(Exception, match="An exposure must be a number from 0 up"):
        engine.predict(fit_model(*MODELS["poisson"]), rows)


@pytest.mark.parametrize(
    "directory",
    [path for path in sorted(STORED.glob("format[12]/*")) if path.name not in CUSTOM_MODELS],
    ids=lambda path: f"{path.parent.name}-{path.name}",
)
def test_a_stored_model_exports_its_recorded_predictions(engine, directory):
    model = Predictor.load(directory)
    recorded = pd.read_csv(directory / "expected.csv", dtype={"town": str})
    inputs = recorded[[column.name for column in model.columns]].copy()
    if "born" in inputs:  # exports take ISO dates without a zone
        inputs["sold"] = pd.to_datetime(inputs["sold"]).dt.tz_convert("+09:00").dt.tz_localize(None)
        inputs["born"] = pd.to_datetime(inputs["born"].str.replace(r"-(?=\d+$)", "-19", regex=True))
    rows = inputs.astype(object).where(inputs.notna(), None).to_dict("records")
    engine.assert_equal(engine.predict(model, rows), recorded.drop(columns=list(inputs)))
