"""A fitted model: fit, predict, cross-validate, score, save and load."""
