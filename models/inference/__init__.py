"""Using a trained network: on a store, on files or on audio in memory."""
