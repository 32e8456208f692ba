"""Whether streams of values are independent of each other, with no law to go by.

The problem. Two workers that share a seed give the same dropout masks, and each mask alone is
perfect. The fault is a *link* between two streams: they are equal, or one is the other shifted, or
both were made from the same uniforms. We are told nothing about the laws.

The idea. Suppose that a stream is in *random order*: given which values it holds, every order of
them is equally likely. Independent draws from one law are like that, and so is a shuffle. If the
stream is also independent of a second stream, then knowing all of the second is no help in guessing
the order of the first. So we search freely for a link, and confirm it with a bet in which the one
stream gives the clues and the other is the urn (see `battery/betting.py`). We may not know which
stream is in random order, so each bet is played both ways round, and the worse result counts.

    stream.py      one stream, as ranks and scores
    lags.py        correlation at any lag
    copies.py      a stretch of one stream that comes again in the other
    tables.py      links of any form, where both streams start together
    slipping.py    a lag that changes, as when one sampler rejects a try and the other does not
    counting.py    counts that use up the same words at different speeds
    links.py       runs those searches on one pair, and shares out the p-value among them
    order.py       whether a stream is in random order
    residuals.py   takes a stream's own order out of it
    reading.py     the user's arguments, as named arrays of numbers
    pairs.py       judges one pair, allowing for any order that the streams have of their own
    conclusion.py  judges all the pairs, and writes the report
"""
