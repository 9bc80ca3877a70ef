"""Layers, losses and the one optimiser loop that every neural method uses."""
