"""The design matrix as solvers see it: dense or sparse, centred and scaled."""
