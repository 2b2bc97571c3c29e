"""What every model of 3-D shapes measures and shows."""
