"""CVXPY models. Nothing here imports the native solvers."""
