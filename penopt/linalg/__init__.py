"""Factorizations, accurate products and refined least squares."""
