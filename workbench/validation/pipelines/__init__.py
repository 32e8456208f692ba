"""What the audits of a model and of a loader share.

generators.py   the generators of each library, and their states
references.py   all that a user's objects hold or use
state.py        putting those things back afterwards
ranks.py        hearing from the other ranks of a distributed job
"""
