"""Forms of the array model whose responses are more than delays."""
