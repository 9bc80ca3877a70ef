"""The features and confounders of some rows, before any encoding."""
