"""Evidence about any clustering: leakage, balance, structure kept and profiles, as plain records."""
