"""What is minimised: a callable, a formula or a linear model."""
