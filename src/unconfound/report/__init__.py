"""An audit as one HTML file: maps, figures, pictures, and the page that holds them."""
