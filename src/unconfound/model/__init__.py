"""What a fit yields, as frozen records of arrays, and labelling rows with them. Nothing here imports torch."""
