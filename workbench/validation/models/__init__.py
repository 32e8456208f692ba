"""The audit of a whole network: where its randomness comes from, and whether it is used rightly.

An audit of one dropout function cannot see the commonest faults, which lie in how a program uses
it. So here we run the user's model on one batch, again and again, and watch it in three ways.

1. From below. Every operator that PyTorch runs passes through `operators.py`, which sees each
   random draw, the state of its generator, and where the noise is applied to the data.
2. From outside. `probing.py` calls each dropout layer alone, on an input that shows its mask.
3. By running twice. `replaying.py` finds the modules that give different outputs for equal inputs,
   which shows randomness from anywhere at all, even from a compiled kernel.

A *draw* is one use of randomness, and a *source* is a module and a line of source that makes
draws. A *step* is one forward pass. Start reading at `runner.py`.

    calling.py        the model with its inputs, and stepping in around each module's `forward`
    draws.py          the record of one draw
    applying.py       the mask that some noise becomes when it meets the data
    trails.py         where the noisy result goes from there
    watching.py       the draws of some steps, from all of the above
    steering.py       making a coin fall in its rarest way
    layers.py         which modules are dropout layers, and the rates that they state
    survey.py         all that is observed of a model, before anything is judged
    sources.py        which draws are noise, and the list of their sources
    faults.py         what the checks return, and the rows that they become

The checks are in `evaluation.py`, `repeats.py`, `rates.py`, `discarding.py` and
`checkpointing.py`.
"""
