"""`asdl select`: which microphones of an array to keep."""
