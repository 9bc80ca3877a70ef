"""Files in and out. Nothing here knows of a method or of torch."""
