"""Score scikit-learn's two lasso solvers on penopt's hard cases.

Both minimize RSS/(2n) + alpha·‖β‖₁, so their alpha is penopt's lam.
"""

from sklearn.linear_model import Lasso, LassoLars

from penopt.testing import check_solver, hard_cases


def coordinate_descent(X, y, lam):
    return Lasso(alpha=lam, tol=1e-10, max_iter=20_000).fit(X, y)


def least_angle(X, y, lam):
    return LassoLars(alpha=lam).fit(X, y)


cases = hard_cases()
for name, solver in (("Lasso", coordinate_descent), ("LassoLars", least_angle)):
    print(f"\n{name}")
    card = check_solver(solver, cases=cases)
    tied = [score.case for score in card.failures if score.case.startswith("ties")]
    print(f"Fails on: {'; '.join(tied)}" if tied else "Passes every case with ties.")
