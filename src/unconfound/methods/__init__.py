"""The estimators: one base, one registry, and a folder for each method."""
