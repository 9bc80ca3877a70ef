"""The page on which a person reviews a result: its steps, their journal, what it shows, and its server."""
