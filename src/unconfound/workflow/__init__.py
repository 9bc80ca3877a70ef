"""From a file to a result, for each command: read, fit, measure, write."""
