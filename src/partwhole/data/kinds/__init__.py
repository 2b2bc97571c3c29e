"""How the items of each kind become tensors."""
