"""Tasks, scores, calibration and intervals."""
