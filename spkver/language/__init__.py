"""From what was prompted to state graphs: words, lexicons and networks."""
