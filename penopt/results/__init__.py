"""What solves return."""
