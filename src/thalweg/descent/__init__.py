"""Rules, schedules, the one driver, verdicts and the Run, in plain Python and NumPy."""
