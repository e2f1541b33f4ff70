"""Settle what to draw, and gather its data."""
