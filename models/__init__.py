"""Loading, networks, training and scoring."""
