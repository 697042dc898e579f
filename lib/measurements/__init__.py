"""What figures are worth: their units, their calibration, benchmark data, and the history."""
