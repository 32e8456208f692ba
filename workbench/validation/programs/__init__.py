"""Call a sampler that runs in another program, written in any language.

The program links an *adapter*, one file from `workbench/adapters/`, which reads our requests from
its standard input and writes back the sampler's values. On our side the program is made to look
like a Python function, so that the rest of the validator treats it as one.

    protocol.py     the bytes of a greeting, a request and a reply
    failures.py     the two ways to go wrong: the sampler fails, or the wrapping does
    connection.py   one running program, which may crash, hang or talk nonsense
    signature.py    the names of a sampler's arguments, and how values are matched to them
    sampler.py      the function that the validator calls
    program.py      `Program`, which users make
    drawing.py      a long stream of its draws, for a check or a comparison
    languages.py    the lines from which a witness is built, in each adapter's language
    source.py       writes witnesses from those lines
    reporting.py    a program's failures, witnesses and toolchain in a report

`forcing/program.py` stands for the program's generator. docs/programs.md is the user's guide, and
docs/protocol.md defines the protocol.
"""
