"""The one optimiser loop that every neural method uses."""
