"""Find faults that are too rare to draw, by choosing a sampler's random words for it.

This page is the map of the folder. Lesson 11 teaches the idea, and docs/exact.md is the user's
guide. The methods are our own, except where a module names a source.

The problem
-----------
This sampler promises a uniform on [2, 3), and each of these modules follows it as *the example*:

>>> import numpy as np
>>> def draw(rng, size):
...     return 2 + rng.random(size, np.float32)

NumPy's float32 uniform is k / 2**24, where k is the top 24 bits of a random word. Between 2 and 3
the float32 values are four times further apart than that, so the sum is rounded, and the last two
values of k give 3. The chance is 2**-23, and a test of a million draws misses it 9 times in 10.

The idea
--------
A sampler is a plain function of the random words that it reads. If we choose the words, we need
not wait for luck, and by counting the words that give a value we get that value's chance.

>>> import workbench as wb
>>> for k in (2**24 - 3, 2**24 - 2, 2**24 - 1):
...     with wb.forced("numpy", {0: k << 40}) as rng:
...         print(draw(rng, 1)[0])
2.9999998
3.0
3.0

Terms
-----
* A *word* is the 64 bits that answer one request to a generator, and its *address* says which
  request. A *tape* holds a word for each address: the few that we *force*, and fixed random-looking
  ones elsewhere. `validation/forcing/` makes each library's generator read from a tape.
* A *fault* is a value that the law rules out, an exception, or a hang. Its *code* says which.
* A *chance* is always for one draw, and is no p-value. It comes from counting words, unless real
  draws meet the fault far more often than that count allows (see `witness.py`).
* A *class* is one outcome of a law that lists its outcomes, such as a face of a die. A law has
  *few* classes if it has from 2 to 32.
* An *input*, in this folder, is one setting of the random bits that one value depends on. The
  example has 2**24 inputs. (An audit's report also uses the word for a sampler's parameters.)
* A *staircase* is a sampler's true CDF. It has a *step* at each value that the sampler can give.
* A *witness* is source code that shows a fault to the sampler's author.

Three methods
-------------
The more we can assume of a sampler, the more we can learn. Each assumption is tested by
experiment, since we never read the sampler's code.

1. **Extreme words** can be tried on any sampler. Force words such as all zeros and all ones, and if
   a fault shows, measure how many words cause it. This finds only faults that such words set off,
   and the measurement assumes that the bad words form one range.
2. **A table** needs each value to depend on words that no other value uses, and on at most 24 of
   their bits. Run every input, sort the values, and the staircase is known exactly.
3. **Bisection** needs such separate words too, and values that only rise, or only fall, as the
   word grows. A value may read at most 64 bits: one word, or two of a library that uses 32 bits of
   each. Then a few calls find where any step begins, even among 2**64 words. That the values move
   only one way is tested at a sample of words, and never proved.

`wb.sweep` (`validation/sweep.py`) makes a table if it can. Otherwise it uses methods 1 and 3, and
has `check` judge real draws unless those methods have already found a failure. An audit
(`auditing/forced_words.py`) has many sets of parameters to try in a few seconds, so it never makes
a table: it uses method 1, and method 3 where the law has few classes.

Can a sound sampler fail?
-------------------------
It cannot fail these methods by bad luck, since no verdict of theirs rests on a random sample. (The
`check` that a sweep may add has its usual alpha.) There are three other ways.

* Our limits are a policy. The example fails, though its author may think a 3 in 2**23 harmless.
* An assumption may pass our experiments and still be false, so that a chance or a gap is wrong.
* A call that is merely slow, as on a busy machine, may be taken for a hang.

The files, in reading order
---------------------------
* `forced_call.py` calls the sampler on a tape, and says which values the law rules out. All the
  methods stand on it.
* `rare_values.py` is method 1. All ones give 3; one word is enough; its top 23 bits must be ones.
* `every_input.py` is method 2. Each value has one word, 24 bits matter, and 2 inputs give 3.
* `bisection.py` is method 3. The values rise with the word, and reach 3 for the last 2**-23 of it.
* `staircase.py` makes the steps from method 2 or 3, and finds their largest gap from the law.
* `probing.py` runs method 1, and method 3 for few classes, for audits and sweeps alike.
* `witness.py` looks for a real seed that gives 3, which it knows by `patterns.py`.
  `python_witness.py` and `program_witness.py` write the program that shows it.
* `drawn_witness.py` finds a witness by real draws alone, for a sampler in another language.
* `causes.py` names the likely cause of a fault, where the evidence singles one out.
* `findings.py` and `sweep_findings.py` turn all this into a report's rows. They hold the limits
  that decide a failure: a fault with a chance of 1e-12 or more, or a gap above 1e-6.
"""
