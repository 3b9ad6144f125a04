"""Several models as one. In a comparison, `selection/blend.py` chooses the members."""
