"""Records as NumPy columns, for what needs a walk of their trees. SQL does the rest."""
