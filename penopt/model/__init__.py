"""A user's problem in the solvers' coordinates, and the way back."""
