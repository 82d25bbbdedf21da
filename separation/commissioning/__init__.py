"""Health checks (`separation doctor`) and guided calibration of a real robot cell."""
