"""The duality gap: the only code that calls a convex answer right."""
