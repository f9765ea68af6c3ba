"""Whether the numbers are right. docs/calibration.md gives the method and the results."""
