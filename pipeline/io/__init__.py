"""Files as bytes, text, tables and samples, whatever they mean."""
