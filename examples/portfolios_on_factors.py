"""Regress 30 Fama-French portfolios on four factors and their lags, all at once.

L21 drops a factor for every portfolio or for none. The nuclear norm keeps all factors, but lets
them act through a few combinations. Each lam is matched with the budget r that has the same fit.
"""

import numpy as np
import pandas as pd
from linearmodels.datasets import french

import penopt as po

FACTORS, TRAINING_MONTHS = ["MktRF", "SMB", "HML", "Mom"], 600

returns = 100 * french.load().set_index("dates")  # in percent a month
X = returns[FACTORS].join(returns[FACTORS].shift().add_suffix(" lag 1")).iloc[1:]
Y = returns.drop(columns=[*FACTORS, "RF"]).sub(returns["RF"], axis=0).iloc[1:]
train, test = slice(TRAINING_MONTHS), slice(TRAINING_MONTHS, None)
variation = np.sum((Y[test] - Y[train].mean()).to_numpy() ** 2)

for penalty in (po.L21(), po.NuclearNorm()):
    problem = po.Problem(X[train], Y[train], penalty, standardize=True)
    rows = []
    for fit in problem.path(lam=problem.lam_max * np.array([0.5, 0.2, 0.1, 0.03, 0.01, 0.001])):
        budgeted = problem.solve(r=fit.r)
        errors = Y[test].to_numpy() - fit.predict(X[test])
        rows.append(
            {
                "lam": fit.strength,
                "budget r": fit.r,
                "lam from r": budgeted.lam,
                "difference": f"{np.abs(budgeted.coef - fit.coef).max():.0e}",
                "factors": np.count_nonzero(fit.coef.any(axis=1)),
                "rank": np.linalg.matrix_rank(fit.coef, tol=1e-9),
                "test R²": 1 - np.sum(errors**2) / variation,
            }
        )
    print(f"{penalty!r}: {Y.shape[1]} portfolios on {X.shape[1]} factors")
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.5g}".format), end="\n\n")
