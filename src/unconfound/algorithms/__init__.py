"""Neighbours, graphs, corrections, k-means and balance: arrays in, arrays out."""
