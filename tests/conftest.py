"""Test workers already fill the cores, so each keeps to one BLAS thread."""

import os
import sys

import pytest

if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.fixture(autouse=True)
def default_dask_scheduler():
    """A closed cluster's workers can leave their client behind as Dask's scheduler."""
    if "dask" in sys.modules:
        sys.modules["dask"].config.set(scheduler=None)
