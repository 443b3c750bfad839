"""Beyond one objective and one study: fronts, constraints, and earlier studies."""
