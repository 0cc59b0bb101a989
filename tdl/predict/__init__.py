"""What a density says of each cell of a row, given the others: `fill` and `explain`."""
