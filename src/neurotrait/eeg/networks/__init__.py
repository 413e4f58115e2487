"""Neural networks: building, training and applying them."""
