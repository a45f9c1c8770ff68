"""Functions that are known as CVXPY expressions."""
