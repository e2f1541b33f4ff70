"""What `asdl show` and a run's folder draw."""
