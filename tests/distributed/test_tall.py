"""A compressed problem equals the one in memory, and Dask clusters run the outer loops."""

import subprocess
import sys
import tracemalloc

import dask
import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster, get_task_stream

import penopt as po
from penopt.testing import assert_optimal, planted

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 6)) * [1, 10, 0.1, 1, 1, 5] + [0, 3, -2, 50, 0, 1]
Y = 4 + X @ [2, 0.3, 0, -1, 0, 0] + RNG.normal(size=600)
WEIGHTS = RNG.integers(0, 4, 600).astype(float)


def chunked(array, rows=70):
    return da.from_array(array, chunks=(rows, 4)[: array.ndim])


def assert_same_fit(fit, truth):
    assert np.abs(fit.coef - truth.coef).max() <= 1e-9 * np.abs(truth.coef).max()
    assert np.array_equal(fit.coef == 0, truth.coef == 0)
    for name in ("intercept", "loss", "lam", "r"):
        assert getattr(fit, name) == pytest.approx(getattr(truth, name), rel=1e-9), name


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "protocol": "tcp"}
    options["scheduler_kwargs"] = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=False, **options) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"intercept": False},
        {"standardize": True, "sample_weight": WEIGHTS},
        {"standardize": True, "intercept": False},
        {"penalty": po.Ridge(), "loss": 2 * po.Squared()},
        {"penalty": po.GroupLasso([[0, 1], [2, 3], [4, 5]]), "constraints": [po.Bounds(upper=1.5)]},
        {"loss": po.SquareRoot()},
    ],
    ids=lambda options: "-".join(options) or "plain",
)
def test_all_three_forms_equal_those_in_memory(options):
    whole, small = po.Problem(X, Y, **options), po.compress(chunked(X), chunked(Y, 111), **options)
    truth = whole.solve(lam=0.1)
    for strength in ({"lam": 0.1}, {"r": truth.r}, {"delta": truth.loss}):
        assert_same_fit(small.solve(**strength), truth)
    assert small.lam_max == pytest.approx(whole.lam_max, rel=1e-9)


AWKWARD = {
    "means 1e9": (X + 1e9, Y + 1e9),
    "constant column": (np.column_stack([X, np.full(600, 0.1)]), Y),
    "fewer rows than columns": (X[:4], Y[:4]),
    "whole numbers": (np.round(X).astype(int), np.round(Y).astype(int)),
}


@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("name", AWKWARD)
def test_awkward_data(name, standardize):
    design, y = AWKWARD[name]
    small = po.compress(chunked(design), y, standardize=standardize)
    truth = po.Problem(design, y, standardize=standardize).solve(lam=0.1)
    assert_same_fit(small.solve(lam=0.1), truth)
    assert small.cross_check(lam=0.1).ok


def test_dependent_columns_stay_dependent_at_lam_zero():
    design = np.column_stack([X, np.eye(3)[np.arange(600) % 3]])
    fit = po.compress(chunked(design), Y, po.Ridge()).solve(lam=0)
    least_norm = np.linalg.lstsq(design - design.mean(axis=0), Y - Y.mean())[0]
    assert fit.coef == pytest.approx(least_norm, rel=1e-8)


def test_each_block_is_read_once():
    reads = []

    def read(block):
        reads.append(len(block))
        return block

    design = da.from_array(X, chunks=(100, 6)).map_blocks(read, meta=X[:0])
    po.compress(design, design @ np.ones(6))
    assert reads == [100] * 6


def test_a_data_frame_keeps_its_names_and_its_text_is_refused():
    table = pd.DataFrame(X, columns=list("abcdef")).assign(y=Y, kind="k")
    frame = dd.from_pandas(table, npartitions=3)
    fit = po.compress(frame[list("abcdef")], frame["y"]).solve(lam=0.1)
    assert fit.predict(table) == pytest.approx(po.Problem(X, Y).solve(lam=0.1).predict(X))
    with pytest.raises(po.InputError, match="'kind'"):
        po.compress(frame[["a", "kind"]], frame["y"])


def shuffled_frames():
    table = pd.DataFrame(X, columns=list("abcdef"))
    table = table.assign(y=Y, w=WEIGHTS, key=np.arange(600) * 7 % 20)
    frame = dd.from_pandas(table, npartitions=6)
    lookup = dd.from_pandas(pd.DataFrame({"key": range(20), "z": 1.0}), npartitions=6)
    return frame.sort_values("key"), frame.set_index("key"), frame.merge(lookup, on="key")


@pytest.mark.parametrize("scheduler", ["threads", "cluster"])
def test_rows_stay_paired_after_a_shuffle(scheduler, client):
    truth = po.Problem(X, Y, sample_weight=WEIGHTS).solve(lam=0.1)
    with dask.config.set(scheduler=client if scheduler == "cluster" else scheduler):
        for frame in shuffled_frames():
            small = po.compress(frame[list("abcdef")], frame.y, sample_weight=frame.w)
            assert_same_fit(small.solve(lam=0.1), truth)


@pytest.mark.parametrize("method", ["disk", "p2p"])
def test_rows_from_separate_shuffles_are_refused(method, client):
    with client.as_current(), dask.config.set({"dataframe.shuffle.method": method}):
        for frame in shuffled_frames():
            for design in (frame[["a", "b"]], frame[["a", "b"]].values):
                with pytest.raises(po.InputError, match="one Dask data frame"):
                    po.compress(design, frame.y.values)
            with pytest.raises(po.InputError, match="one Dask data frame"):
                po.compress(frame[["a", "b"]], Y)


def test_a_persisted_shuffle_may_be_split_in_any_way():
    for frame in dask.persist(*shuffled_frames()):
        small = po.compress(frame[list("abcdef")], frame.y.to_dask_array(lengths=True))
        assert_same_fit(small.solve(lam=0.1), po.Problem(X, Y).solve(lam=0.1))


def test_a_pandas_response_in_another_order_is_refused():
    table = pd.DataFrame(X, columns=list("abcdef"), index=np.arange(600)[::-1])
    with pytest.raises(po.InputError, match="different orders"):
        po.compress(dd.from_pandas(table, npartitions=2), pd.Series(Y, table.index))


def test_validation_needs_real_rows():
    train, test = po.compress(chunked(X[:400]), Y[:400]), po.compress(chunked(X[400:]), Y[400:])
    with pytest.raises(po.InputError, match="loss_at"):
        train.cross_validate(cv=3)
    path = train.path(size=5)
    errors = Y[400:] - path.intercept[:, None] - path.coef @ X[400:].T
    assert test.loss_at(path) == pytest.approx((errors**2).mean(axis=1) / 2, rel=1e-10)
    fit = train.solve(lam=0.1)
    assert train.loss_at(fit) == pytest.approx(fit.loss, rel=1e-10)


def test_a_diagnosis_uses_the_true_number_of_rows():
    fit = po.Problem(X, Y).solve(lam=0.5 / 600)
    with pytest.raises(AssertionError, match="n = 600"):
        assert_optimal(po.compress(chunked(X), Y), fit.coef, fit.intercept, lam=0.5)


def test_bad_input_is_named():
    holed = X.copy()
    holed[75, 2] = np.nan
    for arguments, options, message in [
        ((chunked(holed), Y), {}, "from row 70: X contains NaN at row 5, column 2"),
        ((chunked(X), Y[1:]), {}, "one entry per row"),
        ((chunked(X), Y), {"sample_weight": -WEIGHTS}, "negative"),
        ((chunked(X), Y), {"sample_weight": 0 * WEIGHTS}, "zero"),
        ((chunked(X), Y), {"loss": po.Huber(1.0)}, "Squared"),
        ((chunked(X)[chunked(Y) > 0], Y), {}, "compute_chunk_sizes"),
        ((da.zeros((10**9, 10**4)), Y), {}, "5000 columns"),
    ]:
        with pytest.raises(po.InputError, match=message):
            po.compress(*arguments, **options)


def test_problem_does_not_load_a_dask_array():
    with pytest.raises(po.InputError, match="penopt.compress"):
        po.Problem(da.zeros((10**9, 50)), Y)


def test_a_cluster_needs_under_a_quarter_of_the_memory(client):
    rng = da.random.default_rng(0)
    design = rng.normal(1e3, 1.0, (400_000, 50), chunks=(5000, 50))
    y = design @ np.resize([1.0, 0.0, -2.0, 0.0], 50) + rng.normal(size=400_000, chunks=5000)
    with dask.config.set(scheduler=client):
        po.compress(design[:10_000], y[:10_000])  # so that imports are not counted
        tracemalloc.start()  # the workers are threads of this process, so their arrays count
        small = po.compress(design, y)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert design.blocks[0].nbytes < peak < design.nbytes / 4
    assert_same_fit(small.solve(lam=0.05), po.Problem(*dask.compute(design, y)).solve(lam=0.05))


def test_cross_validation_on_a_cluster(client):
    problem = po.Problem(X, Y)
    with client.as_current(), joblib.parallel_config("dask"), get_task_stream(client) as stream:
        remote = problem.cross_validate(cv=4, size=10, n_jobs=-1)
    assert stream.data
    assert remote.fold_loss == pytest.approx(problem.cross_validate(cv=4, size=10).fold_loss)


def test_a_simulation_study_on_a_cluster(client):
    def trial(seed):
        case = planted(n=20, p=30, support=3, seed=seed)
        return np.abs(case.problem.solve(r=case.r).coef - case.coef).max()

    with client.as_current(), joblib.parallel_config("dask"), get_task_stream(client) as stream:
        errors = joblib.Parallel(-1)(joblib.delayed(trial)(seed) for seed in range(6))
    assert stream.data
    assert max(errors) < 1e-9


def test_importing_penopt_does_not_import_dask():
    code = "import penopt.distributed.compression, sys; sys.exit('dask' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_an_offset_is_kept_and_several_responses_are_refused():
    rows = np.random.default_rng(0).normal(size=(50, 5))
    X, y, offset = da.from_array(rows[:, :3], chunks=(20, 3)), rows[:, 3], rows[:, 4]
    fit = po.compress(X, y, offset=offset).solve(lam=0.01)
    assert fit.coef == pytest.approx(po.Problem(rows[:, :3], y - offset).solve(lam=0.01).coef)
    with pytest.raises(po.InputError, match="offset"):
        fit.predict(rows[:, :3])
    with pytest.raises(po.InputError, match="one entry per row"):
        po.compress(X, rows[:, 3:])
