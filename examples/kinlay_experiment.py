"""Kinlay's comparison of five regressions, on the design of his code and on that of his text.

Each draw trains on 20 rows and tests on 200, with λ = 1, σ = 3 and no intercept.
Usage: python examples/kinlay_experiment.py [draws]. It writes kinlay_experiment.png.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import penopt as po
from penopt.generalized import alpha_max

TRUTH = np.array([3, 1.5, 0, 0, 2, 0, 0, 0])
CORRELATION = 0.5 ** np.abs(np.subtract.outer(np.arange(8), np.arange(8)))
METHODS = {  # λ and the range of α
    "OLS": (0, (-20, 20)),
    "ridge": (1, 0),
    "lasso": (1, 1),
    "elastic net": (1, (0, 1)),
    "generalized": (1, (-20, 20)),
}
DESIGNS = {
    "Independent uniform(-100, 100) columns": lambda rng: rng.uniform(-100, 100, (220, 8)),
    "Correlated unit-variance columns": lambda rng: rng.multivariate_normal(
        np.zeros(8), CORRELATION, 220, method="cholesky"
    ),
}


def experiment(design, draws, seed=0):
    """Return the test MSE and α of each draw and method, and how many fits were unbounded."""
    rng, unbounded = np.random.default_rng(seed), 0
    errors, alphas = np.empty((2, draws, len(METHODS)))
    for draw in range(draws):
        X = design(rng)
        y = X @ TRUTH + 3 * rng.normal(size=len(X))
        for k, (lam, alpha) in enumerate(METHODS.values()):
            try:
                fit = po.generalized_regression(X[:20], y[:20], lam, alpha, intercept=False)
            except po.UnboundedError:  # go 95% of the way from 1 to the limit instead
                unbounded += 1
                top = 1 + 0.95 * (alpha_max(X[:20], lam, intercept=False) - 1)
                fit = po.generalized_regression(X[:20], y[:20], lam, (-20, top), intercept=False)
            errors[draw, k] = np.mean((y[20:] - fit.predict(X[20:])) ** 2)
            alphas[draw, k] = fit.alpha
    return errors, alphas, unbounded


def mean_and_error(values):
    return f"{values.mean():6.2f} ± {values.std(ddof=1) / np.sqrt(len(values)):4.2f}"


def main(draws=100):
    figure = Figure(figsize=(11, 4), layout="constrained")
    for ax, (title, design) in zip(figure.subplots(1, 2), DESIGNS.items(), strict=True):
        errors, alphas, unbounded = experiment(design, draws)
        print(f"{title}: test MSE over {draws} draws, ± one standard error")
        print(f"{'':12}{'mean':>13}{'less OLS':>16}{'10%':>8}{'median':>8}{'90%':>8}")
        for name, column in zip(METHODS, errors.T, strict=True):
            spread = "".join(f"{q:8.2f}" for q in np.quantile(column, [0.1, 0.5, 0.9]))
            paired = mean_and_error(column - errors[:, 0])
            print(f"{name:12}{mean_and_error(column)}   {paired}{spread}")
            ax.ecdf(column, label=name)
        print(
            f"The range (-20, 20) was unbounded in {unbounded} draws and was cut short there. "
            f"Its lower end won in {np.sum(alphas[:, -1] == -20)}.\n"
        )
        ax.set(title=title, xlabel="test MSE", ylabel="share of draws at or below")
        ax.set_xlim(8, np.quantile(errors, 0.99))
        ax.legend()
    figure.savefig("kinlay_experiment.png")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
