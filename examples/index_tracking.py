"""Track an index with a few of its stocks, fully invested and without short sales.

On the simplex the L1 norm is always 1, so the lasso selects nothing there. Weighting each stock
by the inverse of its unpenalized holding makes the penalty a stand-in for their number.
The returns are simulated from a model with a market and eight sector factors.
"""

import numpy as np

import penopt as po

rng = np.random.default_rng(0)
days, stocks = 750, 120
market, sectors = rng.normal(0, 0.01, (days, 1)), rng.normal(0, 0.006, (days, 8))
returns = market * rng.uniform(0.6, 1.4, stocks) + sectors[:, np.arange(stocks) % 8]
returns += rng.normal(0, 0.012, (days, stocks))
index = returns @ rng.dirichlet(np.full(stocks, 0.6))
past, future = slice(0, 500), slice(500, None)

simplex = [po.Bounds(lower=0), po.LinearConstraint(np.ones(stocks), 1, 1)]
plain = po.Problem(returns[past], index[past], po.Lasso(), intercept=False, constraints=simplex)
try:
    plain.solve(r=0.5)
except po.InfeasibleError as error:
    print(f"Plain lasso: {error}\n")

weights = 1 / (plain.solve(lam=0).coef + 1e-3)
problem = po.Problem(
    returns[past], index[past], po.Lasso(weights), intercept=False, constraints=simplex
)
path = problem.path(r=np.linspace(weights.min(), problem.r_max, 6))
print("       r  stocks  yearly tracking error out of sample")
for r, holdings in zip(path.r, path.coef, strict=True):
    tracking = np.std(returns[future] @ holdings - index[future]) * np.sqrt(252)
    print(f"{r:8.2f}  {np.count_nonzero(holdings):6d}  {tracking:.2%}")
