"""Recordings as varied as real ones: each has its own room, talkers, levels and noises."""
