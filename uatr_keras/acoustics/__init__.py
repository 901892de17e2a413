"""Sound levels and hydrophone sensitivity."""
