"""Weak learners that scikit-learn 1.9.1 saved load under the installed version."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
import skops.io

from fitpath import InputError
from fitpath.inference.sklearn_archive import load_estimators

LEARNERS = Path(__file__).parent / "learners"


def load_archive(archive):
    return load_estimators(archive, skops.io.get_untrusted_types(data=archive))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("path", sorted(LEARNERS.iterdir()), ids=lambda path: path.stem)
def test_nested_trees_predict_the_same(path):
    stored = np.load(path)
    [estimator] = load_archive(stored["archive"].tobytes())
    np.testing.assert_array_equal(estimator.predict(stored["inputs"]), stored["predictions"])


def test_an_incompatible_learner_names_the_version_that_it_needs():
    archive = np.load(LEARNERS / "RandomForestClassifier.npz")["archive"].tobytes()
    modified = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as source, zipfile.ZipFile(modified, "w") as target:
        for name in source.namelist():  # as if a later version had renamed the attribute
            target.writestr(name, source.read(name).replace(b'"n_outputs_"', b'"n_targets_"'))
    with pytest.raises(InputError, match=r"needs scikit-learn==1\.9\.1.*n_outputs_"):
        load_archive(modified.getvalue())
