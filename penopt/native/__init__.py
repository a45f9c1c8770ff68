"""Solvers written on NumPy and SciPy. Nothing here imports CVXPY or the conic package."""
