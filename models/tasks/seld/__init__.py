"""Sound event localisation and detection: targets, metrics, files and plots."""
