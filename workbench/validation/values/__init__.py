"""Numbers as the validator reads, sorts, rounds and writes them."""
