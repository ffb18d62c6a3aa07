"""Pure functions from results to aggregates, intervals, comparisons and calibration."""
