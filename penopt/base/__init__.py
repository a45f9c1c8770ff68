"""What every layer needs: errors, validation, tolerances, tables and JSON."""
