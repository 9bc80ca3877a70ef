"""From a Dataset to matrices of numbers, in a way that is learned once and replayed."""
