"""A feature and a model that live outside asdl."""
