"""Parsing of AIS logs, and the tracks of the vessels near a hydrophone."""
