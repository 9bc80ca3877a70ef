"""Networks, losses and the centroid head: tensors in, tensors out."""
