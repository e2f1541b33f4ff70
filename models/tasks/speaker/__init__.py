"""Detecting and locating one talker: targets, metrics, files and plots."""
