"""From checked rows to a `Fitted`: sample, encode, run the method, summarise."""
