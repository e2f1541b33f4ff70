"""Pictures that are the same for every task."""
