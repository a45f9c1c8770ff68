"""Ridge is the pseudo-inverse solution, with each principal component shrunk by s²/(s² + nλ)."""

import numpy as np

import penopt as po

rng = np.random.default_rng(0)
X = rng.normal(size=(5, 8)) + 2 * rng.normal(size=(5, 1))  # fewer rows than columns
y = rng.normal(size=5)

least = po.least_squares(X, y)
print(f"Rank {least.rank}: the exact fits form a space of dimension {least.null_space.shape[1]}.")

spectrum = po.ridge_spectrum(X, intercept=False)
directions = np.linalg.svd(X, full_matrices=False).Vh
problem = po.Problem(X, y, po.Ridge(), intercept=False)
print(f"{'df':>4}{'lam':>10}  {'shrinkage factors':31}largest difference from the ridge fit")
for df in (5, 4, 3, 2, 1):
    lam = spectrum.lam_for(df)
    factors = spectrum.shrinkage(lam)
    shrunken = (factors * (directions @ least.coef)) @ directions
    difference = np.abs(problem.solve(lam=lam).coef - shrunken).max()
    print(f"{df:4}{lam:10.4f}  {' '.join(f'{f:.3f}' for f in factors)}  {difference:.0e}")
