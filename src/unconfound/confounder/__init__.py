"""What the user wants ignored: read from any container, checked, and coded."""
