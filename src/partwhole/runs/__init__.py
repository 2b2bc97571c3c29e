"""A trained run: its stored form, where it comes from, its scores and its export."""
