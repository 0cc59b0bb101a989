"""Facts from outside the data: reading them, and the distributions that meet them."""
