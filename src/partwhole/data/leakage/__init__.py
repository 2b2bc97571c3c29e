"""What makes a held-out item no test: copies, groups, families, and what a run has learned."""
