"""Parsing of delimited text, numbers and names."""
