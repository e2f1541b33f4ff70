"""Labels: from the files that people have, to the store's arrays, to a network's targets."""
