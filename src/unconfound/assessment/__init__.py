"""`audit`, and its result."""
