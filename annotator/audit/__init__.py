"""From predictions and labels to calibrated findings."""
