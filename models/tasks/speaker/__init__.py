"""Detecting and locating talkers: targets, metrics, files and plots."""
