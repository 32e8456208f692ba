"""What the audits of a model and of a loader share: keeping the user's state, and other ranks."""
