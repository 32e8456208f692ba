"""Reducing a source of values to the summaries that the tests read.

streaming.py     calls a sampler for one chunk after another, here or on an executor's workers
summaries.py     reduces each chunk to counts that add up, for the tests of distribution
arrangement.py   keeps the values' order and shape in one byte each, for the searches of order
"""
