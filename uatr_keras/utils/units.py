"""Conversion factors between units."""

SECONDS_PER_HOUR = 3600
KNOT_M_PER_S = 1852 / SECONDS_PER_HOUR
