"""Evidence about any clustering: labels in, plain records out."""
