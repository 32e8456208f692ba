"""The audit of a data loader: who shares noise, whether the shuffle repeats, and who gets what.

The audit has two halves. The first runs the user's code and brings back plain records:

- `running.py` takes one rank through a few epochs, with real worker processes;
- `probes.py` is what each worker does there, and `streams.py` the same for an `IterableDataset`;
- `sampling.py` reads the order that the sampler gives;
- `watching.py` sees which generators are drawn from, and `catching.py` those that are soon dropped;
- `items.py` reduces an item to numbers.

The second judges the records of all ranks together:

- `shared_states.py` and `shared_values.py` find noise that is shared, and `noise.py` reports it;
- `shuffles.py` compares the epochs' orders, and `shards.py` the ranks' samples;
- `iterables.py` does all three for an `IterableDataset`, which has no indices;
- `rows.py` makes the report's rows.

No module imports PyTorch until it is given a loader.
"""
