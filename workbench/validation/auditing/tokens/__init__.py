"""What the kinds "tokens" and "speculative" share."""
