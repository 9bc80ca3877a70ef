"""One experiment for each claim of the two papers. docs/claims.md says which hold."""
