"""A guaranteed balance, for any method: costs and groups in, labels out."""
