"""Sound event localisation and detection: networks, scores and files. See docs/seld.md."""
