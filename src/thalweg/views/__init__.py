"""Plots, the HTML report, the terminal summary and lessons, all drawn from a Run."""
