"""The validator, which tests whether a sampler's draws follow the law that they should.

The validator imports no sampler and shares no arithmetic with them, so that a mistake in a sampler
cannot be repeated in its judge.

Each way in has a module of its name. Four of them judge a sampler:

    check     values, or a function that draws them, against a known law
    compare   two samples against each other, with no law
    audit     a sampler of a known kind, on inputs that the validator chooses
    sweep     a sampler on every random input that it can get, which gives its exact law

Three judge how a program uses its samplers:

    independent    streams of values, for any link between them
    audit_model    a PyTorch model, for noise in eval and for masks that repeat or are shared
    audit_loader   a PyTorch loader, for workers, epochs and ranks that share their randomness

They are built from these folders. A folder imports only from those below it.

    models/        watching a network's operators and modules, and the checks on what is seen
    loaders/       running a loader's workers, and the checks on what they fetch
    pipelines/     keeping a user's objects as they were, and hearing from other ranks
    independence/  the searches for a link between two streams
    auditing/      the kinds of sampler, the cases tried on each, and the sharing of time
    comparing/     the tests of two samples
    exact/         what can be proved by choosing a sampler's random words
    calling/       calling someone else's function: its inputs, exceptions and hangs
    programs/      a sampler in another language, made to look like such a function
    judging/       the pipeline of `check`, from an array or a stream to a report
    reports/       findings and the verdict; a report as text, HTML, charts and JSON
    battery/       the statistical tests, and the bounds behind their p-values
    data/          reading a stream in chunks, and summaries of chunks that add up
    laws/          the laws of single numbers and, in structured/, of whole rows
    forcing/       each library's generator, made to return words that we choose
    values/        reading, rounding and writing numbers

One rule holds throughout. The user names `alpha`, the most that a correct sampler's chance of
failing may be. Each test gets a share of alpha, and the shares sum to at most 1. A test fails only
if its p-value is at most its part of alpha. The chance that any test fails a correct sampler is at
most the sum of those parts (Boole's inequality), however the tests depend on each other.

To read the code, follow one call of `check`: start with `check.py`, `judging/pipeline.py` and
`judging/numbers.py`, and then read `battery/base.py` and one test, such as `battery/tails.py`.
Lesson 07 derives the classical tests, and docs/validator.md lists them all.
"""
