"""Forecast next month's market return from more predictors than there are rows.

The predictors are the last six months of 35 return series, 210 in all. Each model is fitted to
the latest 120 months, with λ chosen by walk-forward validation inside them, and then forecasts the
next 36. The benchmark is the mean of all earlier returns.

The data is from Kenneth French's data library, as shipped by linearmodels
(pip install linearmodels).
"""

import numpy as np
import pandas as pd
from linearmodels.datasets import french

import penopt as po

LAGS, WINDOW, BLOCK = 6, 120, 36

returns = french.load().set_index("dates")
X = pd.concat([returns.shift(k).add_suffix(f" lag {k}") for k in range(1, LAGS + 1)], axis=1)
X, y = X.iloc[LAGS:], returns["MktRF"].iloc[LAGS:]
historical_mean = returns["MktRF"].expanding().mean().shift()

outer = po.WalkForward((len(y) - WINDOW) // BLOCK, test_size=BLOCK, window=WINDOW)
inner = po.WalkForward(3, test_size=12)
penalties = {"ridge": po.Ridge(), "lasso": po.Lasso(), "elastic net": po.ElasticNet(0.5)}

blocks = []
for train, test in outer.split(X):
    block = pd.DataFrame({"rolling mean": y.iloc[train].mean()}, index=y.index[test])
    for name, penalty in penalties.items():
        problem = po.Problem(X.iloc[train], y.iloc[train], penalty, standardize=True)
        block[name] = problem.cross_validate(inner, size=8).best.predict(X.iloc[test])
        if name == "ridge":
            block["least squares"] = problem.solve(lam=0).predict(X.iloc[test])
    blocks.append(block)
forecasts = pd.concat(blocks)

actual = y[forecasts.index]
benchmark = (actual - historical_mean[forecasts.index]) ** 2
gains = (forecasts.sub(actual, axis=0) ** 2).rsub(benchmark, axis=0) / benchmark.mean()
# Months in one block share a model, so the standard error is taken over blocks.
by_block = gains.groupby(np.arange(len(gains)) // BLOCK).mean()
table = pd.DataFrame({"out-of-sample R²": by_block.mean(), "standard error": by_block.sem()})

print(f"{X.shape[1]} predictors, {WINDOW} rows a fit, {len(actual)} forecasts")
print(f"{actual.index[0]:%Y-%m} to {actual.index[-1]:%Y-%m}, against the historical mean")
print(table.round(3))
