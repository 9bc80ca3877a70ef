"""`compare`: several methods on the same data, over several seeds, in one table."""
