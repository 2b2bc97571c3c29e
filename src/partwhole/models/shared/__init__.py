"""What the networks of several systems have in common."""
