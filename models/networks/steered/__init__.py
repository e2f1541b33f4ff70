"""One network for any array: it learns which bins to believe, and is told the geometry."""
