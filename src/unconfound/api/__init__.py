"""The public functions that are not estimators: `audit`, `compare`, `describe` and those for AnnData."""
