"""Calling someone else's function: its inputs, its exceptions and its hangs."""
