"""Choices made without labels: how many clusters, which candidate, and how stable a result is."""
