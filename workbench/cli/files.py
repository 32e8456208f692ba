"""`workbench check`, `compare` and `independent`, which judge the values in files."""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from workbench.cli.common import (
    AlphaOption,
    ClosedOption,
    ColumnOption,
    CountsOption,
    DecimalOption,
    EncodingOption,
    HeaderOption,
    ReportOption,
    RoundingOption,
    ThinOption,
    ThousandsOption,
    UnorderedOption,
    bad_input,
    check_options,
    command_of,
    finish,
    refuse_overwriting,
    step_or_dtype,
)
from workbench.plumbing.formats import FORMATS

if TYPE_CHECKING:
    from workbench.cli.reading.request import FileData, FileRequest
    from workbench.validation.reports.report import Report

_FileArgument = Annotated[Path, typer.Argument(help="A .npy, .npz, CSV or text file.")]
_LabelOption = Annotated[
    list[str] | None,
    typer.Option(metavar="WORD", help="Where the values are words, one of them; repeat it."),
]


def _request(
    column: list[str] | None,
    decimal: str | None,
    thousands: str | None,
    header: bool | None,
    encoding: str,
    rounding: str | None,
    **particulars: Any,
) -> "FileRequest":
    """Turn the options that all three commands have into a request, and add a command's own."""
    from workbench.cli.reading.request import FileRequest

    return FileRequest(
        columns=tuple(column or ()),
        decimal=decimal,
        thousands=thousands,
        header=header,
        encoding=encoding,
        float_format=FORMATS.get(rounding or ""),
        **particulars,
    )


def _with_command(result: "Report", context: typer.Context) -> "Report":
    """Put the command in place of the Python call that repeats a report which did not pass."""
    from workbench.validation.reports.findings import Repeat
    from workbench.validation.reports.repeating import with_repeat

    if result.passed:
        return result
    caption = "The report does not hold the data, so keep a copy. To repeat the test:"
    return with_repeat(result, Repeat(caption, command_of(context), language="sh"))


def check(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .npy, .npz, CSV or text file.")],
    law: Annotated[
        str,
        typer.Option(
            "--law",
            metavar="LAW",
            help="A SciPy law such as 'norm(0, 1)', 'normal' for any mean and deviation, a list of "
            "probabilities, a dict from labels to probabilities, 'Permutation(n)', "
            "'WithoutReplacement(weights, k)' or 'Bits(width)'.",
        ),
    ],
    column: ColumnOption = None,
    counts: CountsOption = None,
    decimal: DecimalOption = None,
    thousands: ThousandsOption = None,
    header: HeaderOption = None,
    encoding: EncodingOption = "UTF-8",
    rounding: RoundingOption = None,
    unordered: UnorderedOption = False,
    thin: ThinOption = 1,
    closed: ClosedOption = False,
    alpha: AlphaOption = 1e-6,
    report: ReportOption = None,
) -> None:
    """Test whether a file holds independent draws from a law.

    Exits 0 for a pass, 1 for a failure, 2 for bad input and 3 for too little evidence.
    """
    import workbench as wb
    from workbench.cli.reading.files import judge_unless_header_decides, read_file
    from workbench.cli.reading.law import parse_law
    from workbench.cli.reading.request import shown_name
    from workbench.validation.reports.findings import note

    with bad_input():
        check_options(alpha, report)
        refuse_overwriting(file, report)
        written = parse_law(law)
        request = _request(
            column,
            decimal,
            thousands,
            header,
            encoding,
            rounding,
            counts=counts,
            labels=written.labels,
            row_length=written.row_length,
        )
        data = read_file(file, request)
        judge = partial(
            wb.check,
            law=written.law,
            rounding=step_or_dtype(rounding),
            ordered=not unordered,
            thin=thin,
            closed=closed,
            alpha=alpha,
        )
        result = judge_unless_header_decides(
            data, lambda values, counts: judge(written.arranged(values), counts=counts)
        )

    origin = ", ".join(filter(None, [shown_name(file.name), data.part]))
    notes = [note("file", " ".join(data.notes))] if data.notes else []
    result = replace(result, subject=f"{origin}: {result.subject}", notes=notes + result.notes)
    finish(_with_command(result, context), report)


def _sample(name: str, data: "FileData") -> Any:
    """A file's data as `wb.compare` takes it: an array, or a Counter if the file has counts."""
    from workbench.validation.comparing.sides import require_size
    from workbench.validation.values.arguments import read_counts

    require_size(name, data.values.size)
    if data.counts is None:
        return data.values
    # The counts are for single values if they have the same shape, and else for whole rows.
    are_rows = data.values.ndim == 2 and data.counts.shape == data.values.shape[:1]
    counts = read_counts(data.counts, data.counts.shape if are_rows else data.values.shape)
    draws = map(tuple, data.values) if are_rows else data.values.ravel()
    times = Counter[Any]()
    for draw, count in zip(draws, counts, strict=True):
        times[draw] += count
    return times


def compare(
    context: typer.Context,
    a: _FileArgument,
    b: _FileArgument,
    label: _LabelOption = None,
    column: ColumnOption = None,
    counts: CountsOption = None,
    decimal: DecimalOption = None,
    thousands: ThousandsOption = None,
    header: HeaderOption = None,
    encoding: EncodingOption = "UTF-8",
    rounding: RoundingOption = None,
    unordered: UnorderedOption = False,
    thin: ThinOption = 1,
    alpha: AlphaOption = 1e-6,
    report: ReportOption = None,
) -> None:
    """Test whether two files hold independent draws from one law, whatever that is.

    Exits 0 for a pass, 1 for a failure, 2 for bad input and 3 for too little evidence.
    """
    import workbench as wb
    from workbench.cli.reading.files import read_file
    from workbench.cli.reading.request import shown_name
    from workbench.validation.reports.findings import note

    with bad_input():
        check_options(alpha, report)
        for file in (a, b):
            refuse_overwriting(file, report)
        request = _request(
            column,
            decimal,
            thousands,
            header,
            encoding,
            rounding,
            counts=counts,
            labels=frozenset(label or ()),
        )
        samples = {"a": read_file(a, request), "b": read_file(b, request)}
        result = wb.compare(
            _sample("a", samples["a"]),
            _sample("b", samples["b"]),
            rounding=step_or_dtype(rounding),
            ordered=not unordered,
            thin=thin,
            alpha=alpha,
        )

    origin = f"a is {shown_name(a.name)}, and b is {shown_name(b.name)}"
    notes = [
        note("file", f"In {name}: {' '.join(data.notes)}")
        for name, data in samples.items()
        if data.notes
    ]
    result = replace(result, subject=f"{origin}: {result.subject}", notes=notes + result.notes)
    finish(_with_command(result, context), report)


def _stream_names(files: list[Path]) -> list[str]:
    """Name each file as briefly as tells it from the others: by name, by path, or by place too."""
    from workbench.cli.reading.request import shown_name

    names = [shown_name(file.name) for file in files]
    if len(set(names)) < len(names):
        names = [shown_name(str(file)) for file in files]
    if len(set(names)) < len(names):
        names = [f"{name} (file {place})" for place, name in enumerate(names, start=1)]
    return names


def independent(
    context: typer.Context,
    # Typer's help would show a list's Python type, so the docstring describes the files instead.
    files: Annotated[list[Path], typer.Argument(metavar="FILE", hidden=True)],
    label: _LabelOption = None,
    column: ColumnOption = None,
    decimal: DecimalOption = None,
    thousands: ThousandsOption = None,
    header: HeaderOption = None,
    encoding: EncodingOption = "UTF-8",
    rounding: Annotated[
        str | None,
        typer.Option(metavar="DTYPE", help="The dtype of arrays saved without one: bfloat16."),
    ] = None,
    alpha: AlphaOption = 1e-6,
    report: ReportOption = None,
) -> None:
    """Test whether files hold independent streams, as the masks that each rank saved should.

    Give two or more .npy, .npz, CSV or text files, with one stream in each.

    Exits 0 for a pass, 1 for a failure, 2 for bad input and 3 for too little evidence.
    """
    import workbench as wb
    from workbench.cli.reading.files import judge_streams_unless_headers_decide, read_file
    from workbench.cli.reading.request import listed, quoted
    from workbench.validation.independence.reading import require_sizes
    from workbench.validation.reports.findings import note

    with bad_input():
        check_options(alpha, report)
        if len(files) < 2:
            raise ValueError("independent needs two files or more, with one stream in each")
        if rounding is not None and rounding not in FORMATS:
            raise ValueError(
                f"--rounding must be one of {listed(list(FORMATS))}, but is {quoted(rounding)}"
            )
        for file in files:
            refuse_overwriting(file, report)
        request = _request(
            column, decimal, thousands, header, encoding, rounding, labels=frozenset(label or ())
        )
        # The limits are checked before each file is read, so that the rest need not be.
        sizes = dict.fromkeys(_stream_names(files), 0)
        streams = {}
        for name, file in zip(sizes, files, strict=True):
            require_sizes(sizes)
            streams[name] = read_file(file, request)
            sizes[name] = streams[name].values.size
        result = judge_streams_unless_headers_decide(streams, partial(wb.independent, alpha=alpha))

    # Files that one program wrote get the same remarks, which are given once.
    names_of_remark: dict[str, list[str]] = {}
    for name, data in streams.items():
        if data.notes:
            names_of_remark.setdefault(" ".join(data.notes), []).append(name)
    notes = [note("file", f"In {listed(names)}: {text}") for text, names in names_of_remark.items()]
    finish(_with_command(replace(result, notes=notes + result.notes), context), report)
