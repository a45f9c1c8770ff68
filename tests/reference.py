"""Access to the reference answers, which live outside the repository."""

import json
import os
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

DIRECTORY = os.environ.get("PENOPT_REFERENCE_DIR")
needs_reference = pytest.mark.skipif(not DIRECTORY, reason="PENOPT_REFERENCE_DIR is not set")


@cache
def expected(name):
    """Return one file of answers; without the directory, one that has no cases."""
    if not DIRECTORY:
        return {"cases": []}
    return json.loads(Path(DIRECTORY, "expected", f"{name}.json").read_text())


@cache
def table(name):
    return pd.read_csv(Path(DIRECTORY, "data", name))


def dataset(case):
    """Return the predictors and the response that a case names."""
    frame = table(case["data"])
    X = frame.drop(columns=[case["target"], "train"], errors="ignore")
    return X.to_numpy(float), frame[case["target"]].to_numpy(float)


def relative_error(found, truth):
    return np.abs(np.subtract(found, truth)).max() / (np.abs(truth).max() or 1.0)
