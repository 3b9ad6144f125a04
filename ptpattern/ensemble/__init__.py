"""Several models as one. `selection/blend.py` chooses the members of a comparison's."""
