"""What follows from certified fits: λ ↔ r, knots, uniqueness and the cross-check."""
