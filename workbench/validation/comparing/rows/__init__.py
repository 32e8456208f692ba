"""Two samples whose draws are rows.

The values of a row may depend on each other in any way, and each column may have its own law. So
every test here first turns a row into one number, a *feature*, and then compares that number
between the samples. If both follow one law, any n of the pooled rows are equally likely to be a's.
That stays true of a feature which was built from the pooled rows, as long as it is blind to who
holds which.

There are far too many features to test them all, so a quick search nominates a few *suspects*. The
search does see who holds which row, and there are two honest ways to allow for that:

- Pay for every feature that could have been nominated, by multiplying the p-value by their number
  (Boole's inequality). Tails fall so fast that a million features cost little power.
- Choose the feature on half of the rows, and test it on the other half. Then there is nothing to
  pay, so the feature can be anything.

A poor search can only lose power. It can never raise a false alarm.

    findings   runs the tests, each with its share of alpha
    table      the pooled rows, and the two ways of allowing for a search
    columns    single columns, totals of rows, and whole rows as labels
    counts     which values a row holds, and which value follows which
    pairs      how two columns go together
    parities   how three or more columns go together
    held_out   features that are learnt on half of the rows

The choice of features and searches is our own. docs/compare.md lists what each one covers.
"""
