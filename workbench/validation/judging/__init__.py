"""The pipeline: chunks → projections → summaries → tests → findings → report."""
