"""How `wb.audit` runs: it chooses inputs that expose a sampler, and judges what comes back.

`wb.check` judges values that the user has drawn. But most faults show only on some inputs, such as
a dropout's rate of 1, or logits near 1000. An audit therefore takes the sampler itself, and calls
it on the inputs where samplers of its kind usually go wrong. docs/audit.md is the user's guide.

Terms
-----
* A *kind* is a family of samplers that are called alike, such as "binomial": fn(n, p, size).
* A *case* is one input, with the way to judge its results: "n 40, p 0.9" must follow that binomial.
* A *plan* is a kind's cases, in the order in which they run.
* A *look* is one run of one case, with so many draws. Its `Trial` collects the p-values.
* A *space* is some ranges of parameters, in which the search makes cases of its own.

The steps of an audit
---------------------
1. `request.py` checks the arguments, and looks the kind up in `kinds/`.
2. `kind.py` makes the plan, from the cases that `cases.py` builds, and the spaces, from
   `ranges.py`.
3. `runner.py` takes a cheap look at every case, lets `search/` go through the spaces, and then
   takes deeper looks. In each look:

   a. `effort.py` allows the case some time or draws, and `budget.py` chooses the sizes of its
      calls.
   b. `validation/calling/` makes each call, and watches for exceptions and hangs.
   c. The `Trial`, in `cases.py`, hands the draws to the same tests that `wb.check` uses. After a
      failure it looks for the cause.
   d. A case that passes returns, and any other raises an exception that says how it ended.
      `looks.py` turns either into a row of the report, and `waivers.py` applies `accept=`.

4. If the very first call raised, `array_types.py` finds out whether the sampler only wants another
   type of array. That would be the caller's mistake, and no fault of the sampler.
5. If the sampler takes a generator, `forced_words.py` feeds it extreme words in place of random
   ones, to find faults that are too rare to draw. `validation/exact/` holds that method.
6. `conclusion.py` gathers the rows into a `Report`.

Why a sound sampler passes
--------------------------
The most looks that an audit can take is known beforehand: four at each case, and eight to confirm
what the search suspects. Call that number m. Each look fails a sound sampler with a chance of at
most alpha / m, and one that makes several checks divides that share again. The chance that any
check fails is at most the sum of their chances, however the checks depend on each other (Boole's
inequality), and so at most alpha. Leaving a look out can only lower that chance, so suspicion may
decide which are taken. A case keeps the same share when it is run alone.

Where to start reading
----------------------
Read `kinds/continuous.py` to see what cases look like, and then `cases.py`, `runner.py` and
`search/__init__.py`. The folders `kinds/dropout/` and `kinds/tokens/` are subjects of their own,
and can be skipped.
"""
