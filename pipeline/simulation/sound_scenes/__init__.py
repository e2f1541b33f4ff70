"""Scenes for the task seld that are made of recorded sounds, in random or measured rooms."""
