"""The automatic method: curvature estimates, directions, steps, and the choice among them."""
