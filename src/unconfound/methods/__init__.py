"""The methods. Each has a `fit` that takes a `Problem` and returns a `Solution`."""
