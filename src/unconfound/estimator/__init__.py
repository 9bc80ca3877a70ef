"""The scikit-learn face: it checks the input, calls a method, and holds and stores one `Fitted`."""
