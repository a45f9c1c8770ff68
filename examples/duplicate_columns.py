"""The lasso may split a weight between equal columns in any way; the elastic net splits evenly."""

import numpy as np

import penopt as po

rng = np.random.default_rng(0)
signal, other, noise, nudge = rng.normal(size=(4, 100))
X = np.column_stack([signal, signal, other])
y = 3 * signal + other + noise
print(po.collinearity(X), end="\n\n")

for penalty in (po.Lasso(), po.ElasticNet(0.5)):
    problem = po.Problem(X, y, penalty)
    fit = problem.solve(lam=0.1)
    print(f"{penalty}: unique = {fit.unique}")

    total = fit.coef[0] + fit.coef[1]
    for share in (0.0, 0.5, 1.0):
        split = [share * total, (1 - share) * total, fit.coef[2]]
        optimal = problem.certify(split, fit.intercept, lam=0.1).ok
        print(f"  {share:4.0%} of the weight on the first copy: optimal = {optimal}")

    for size in (1e-6, -1e-6):
        nudged = np.column_stack([signal, signal + size * nudge, other])
        coef = po.Problem(nudged, y, penalty).solve(lam=0.1).coef
        print(f"  second copy nudged by {size:+.0e}: coef = {coef.round(4)}")
