"""A review: a person's answers and edits, spread over the rows, and the model that repeats the result."""
