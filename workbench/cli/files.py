"""`workbench check`, `compare` and `independent`, which judge the values in files and pipes.

The first two can also draw their values from a program.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from workbench.cli.common import (
    AlphaOption,
    ClosedOption,
    ColumnOption,
    CountsOption,
    DecimalOption,
    DrawsOption,
    EncodingOption,
    HeaderOption,
    RawOption,
    ReportOption,
    RoundingOption,
    ThinOption,
    ThousandsOption,
    UnorderedOption,
    bad_input,
    check_options,
    command_of,
    finish,
    read_draws,
    refuse_overwriting,
    step_or_dtype,
)
from workbench.cli.programs import (
    ExecOption,
    ExecOptions,
    ParameterOption,
    SeedOption,
    TimeoutOption,
    programs_of,
    refuse_file_options,
    require_one_sampler,
)
from workbench.plumbing.formats import FORMATS

if TYPE_CHECKING:
    from workbench.cli.reading.law import WrittenLaw
    from workbench.cli.reading.request import FileData, FileRequest
    from workbench.validation.reports.report import Report

# A file is named by a string, since a Path would turn ./- into -, which is standard input.
_FILE_HELP = "A .npy, .npz, CSV, text or raw file, a pipe, or - for standard input."
_FileArgument = Annotated[str | None, typer.Argument(help=_FILE_HELP)]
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
    draws: str | None,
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
        draws=read_draws(draws),
        **particulars,
    )


def _with_command(result: "Report", context: typer.Context, files: list[str]) -> "Report":
    """Put the command in place of the Python call that repeats a report which did not pass."""
    from workbench.cli.reading.inputs import full_name, is_file
    from workbench.validation.reports.findings import Repeat
    from workbench.validation.reports.repeating import with_repeat

    if result.passed:
        return result
    pipes = " and ".join(full_name(file) for file in files if not is_file(file))
    caption = "The report does not hold the data, so keep a copy. To repeat the test"
    caption += f", with the same bytes on {pipes}:" if pipes else ":"
    if not files:
        caption = "To repeat the test:"
    return with_repeat(result, Repeat(caption, command_of(context), language="sh"))


def _check_raw(file: str, request: "FileRequest", judge: Callable[..., "Report"]) -> "Report":
    """Judge raw binary as a stream, which `judge` reads a chunk at a time."""
    from workbench.cli.reading.files import opened
    from workbench.cli.reading.inputs import named_errors, short_name
    from workbench.cli.reading.raw import RawDraws

    with opened(file) as source:
        with named_errors(file):
            draws = RawDraws(source, request)
            count = draws.count()
        result = judge(draws, n=count)
    # The function that the validator called is our reader, and not the sampler.
    return replace(result, subject=f"{short_name(file)}: {result.subject}", function="")


def _check_array(
    file: str, request: "FileRequest", written: "WrittenLaw", judge: Callable[..., "Report"]
) -> "Report":
    """Judge a NumPy file or a table, which is read into one array."""
    from workbench.cli.reading.files import judge_unless_header_decides, read_file
    from workbench.cli.reading.inputs import short_name
    from workbench.validation.reports.findings import note

    data = read_file(file, request)
    result = judge_unless_header_decides(
        data, lambda values, counts: judge(written.arranged(values), counts=counts)
    )
    origin = ", ".join(filter(None, [short_name(file), data.part]))
    notes = [note("file", " ".join(data.notes))] if data.notes else []
    return replace(result, subject=f"{origin}: {result.subject}", notes=notes + result.notes)


def check(
    context: typer.Context,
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
    file: Annotated[str | None, typer.Argument(metavar="FILE", help=_FILE_HELP)] = None,
    command: ExecOption = None,
    parameter: ParameterOption = None,
    seed: SeedOption = None,
    timeout: TimeoutOption = None,
    raw: RawOption = None,
    draws: DrawsOption = None,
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
    """Test whether a file, a pipe or a program gives independent draws from a law.

    Exits 0 for a pass, 1 for a failure, 2 for bad input and 3 for too little evidence.
    """
    import workbench as wb
    from workbench.cli.reading.files import requests_for
    from workbench.cli.reading.law import parse_law
    from workbench.validation.laws.reading import is_normal_family
    from workbench.validation.values.arguments import MAX_VALUES

    with bad_input():
        check_options(alpha, report)
        require_one_sampler(file, command, "a file")
        programs = programs_of(command, parameter, timeout, seed)
        written = parse_law(law)
        judge = partial(
            wb.check,
            law=written.law,
            rounding=step_or_dtype(rounding),
            ordered=not unordered,
            thin=thin,
            closed=closed,
            alpha=alpha,
        )
        if file is None:
            refuse_file_options(context)
            result = judge(programs[0], n=read_draws(draws), seed=seed)
            finish(_with_command(result, context, []), report)

        refuse_overwriting(file, report)
        request = _request(
            column,
            decimal,
            thousands,
            header,
            encoding,
            rounding,
            draws,
            counts=counts,
            labels=written.labels,
            row_length=written.row_length,
            raw_shape=written.shape,
            law=written.law,
            # A normal law is fitted to all the values at once, so they cannot be streamed.
            most_values=MAX_VALUES if is_normal_family(written.law) else None,
        )
        [request] = requests_for([file], raw or [], request)
        if request.raw:
            result = _check_raw(file, request, judge)
        else:
            result = _check_array(file, request, written, judge)

    finish(_with_command(result, context, [file]), report)


def _sample(data: "FileData") -> Any:
    """A file's data as `wb.compare` takes it: an array, or a Counter if the file has counts."""
    from workbench.validation.values.arguments import read_counts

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


def _read_sides(files: list[str], requests: list["FileRequest"]) -> list["FileData"]:
    """Read the two sides. A raw one states no shape, so its draws take that of the other side."""
    from workbench.cli.reading.files import read_file

    sides = {}
    shape: tuple[int, ...] = ()
    for place in sorted(range(len(files)), key=lambda place: requests[place].raw is not None):
        sides[place] = read_file(files[place], replace(requests[place], raw_shape=shape))
        shape = sides[place].values.shape[1:]
    return [sides[place] for place in range(len(files))]


def compare(
    context: typer.Context,
    a: _FileArgument = None,
    b: _FileArgument = None,
    commands: ExecOptions = None,
    parameter: ParameterOption = None,
    seed: SeedOption = None,
    timeout: TimeoutOption = None,
    raw: RawOption = None,
    draws: DrawsOption = None,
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
    """Test whether two files, pipes or programs give independent draws from one law.

    --raw serves each side whose name states no format; give it twice for two types, of which
    one may be none, for a pipe of text.

    Exits 0 for a pass, 1 for a failure, 2 for bad input and 3 for too little evidence.
    """
    import workbench as wb
    from workbench.cli.reading.files import requests_for
    from workbench.cli.reading.inputs import short_name
    from workbench.validation.comparing.sides import MAX_VALUES
    from workbench.validation.reports.findings import note

    with bad_input():
        check_options(alpha, report)
        files = [file for file in (a, b) if file is not None]
        programs = programs_of(commands, parameter, timeout, seed)
        if len(files) + len(programs) != 2:
            raise ValueError(
                "compare needs two sides, each a file or an --exec, but has "
                f"{len(files) + len(programs)}. A command with spaces needs quotes around it"
            )
        if not files:
            refuse_file_options(context)
        for file in files:
            refuse_overwriting(file, report)
        request = _request(
            column,
            decimal,
            thousands,
            header,
            encoding,
            rounding,
            draws,
            counts=counts,
            labels=frozenset(label or ()),
            draws_are_rows=True,
            most_values=MAX_VALUES,
        )
        sides = _read_sides(files, requests_for(files, raw or [], request))
        result = wb.compare(
            *map(_sample, sides),
            *programs,
            n=request.draws if programs else None,
            seed=seed,
            rounding=step_or_dtype(rounding),
            ordered=not unordered,
            thin=thin,
            alpha=alpha,
        )

    origin = ", and ".join(
        f"{name} is {short_name(file)}" for name, file in zip("ab", files, strict=False)
    )
    notes = [
        note("file", f"In {name}: {' '.join(data.notes)}")
        for name, data in zip("ab", sides, strict=False)
        if data.notes
    ]
    subject = f"{origin}: {result.subject}" if origin else result.subject
    result = replace(result, subject=subject, notes=notes + result.notes)
    finish(_with_command(result, context, files), report)


def _stream_names(files: list[str]) -> list[str]:
    """Name each file as briefly as tells it from the others: by name, by path, or by place too."""
    from workbench.cli.reading.inputs import full_name, short_name

    names = [short_name(file) for file in files]
    if len(set(names)) < len(names):
        names = [full_name(file) for file in files]
    if len(set(names)) < len(names):
        names = [f"{name} (file {place})" for place, name in enumerate(names, start=1)]
    return names


def independent(
    context: typer.Context,
    # Typer's help would show a list's Python type, so the docstring describes the files instead.
    files: Annotated[list[str], typer.Argument(metavar="FILE", hidden=True)],
    raw: RawOption = None,
    draws: DrawsOption = None,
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

    Give two or more .npy, .npz, CSV, text or raw files, with one stream in each. Any may be a
    pipe, and one may be - for standard input.

    Exits 0 for a pass, 1 for a failure, 2 for bad input and 3 for too little evidence.
    """
    import workbench as wb
    from workbench.cli.reading.files import (
        judge_streams_unless_headers_decide,
        read_file,
        requests_for,
    )
    from workbench.cli.reading.request import listed, quoted
    from workbench.validation.independence.reading import MOST_VALUES_IN_A_STREAM, require_sizes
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
            column,
            decimal,
            thousands,
            header,
            encoding,
            rounding,
            draws,
            labels=frozenset(label or ()),
            most_values=MOST_VALUES_IN_A_STREAM,
        )
        requests = requests_for(files, raw or [], request)
        # The limits are checked before each file is read, so that the rest need not be.
        sizes = dict.fromkeys(_stream_names(files), 0)
        streams = {}
        for name, file, its_request in zip(sizes, files, requests, strict=True):
            require_sizes(sizes)
            streams[name] = read_file(file, its_request)
            sizes[name] = streams[name].values.size
        result = judge_streams_unless_headers_decide(streams, partial(wb.independent, alpha=alpha))

    # Files that one program wrote get the same remarks, which are given once.
    names_of_remark: dict[str, list[str]] = {}
    for name, data in streams.items():
        if data.notes:
            names_of_remark.setdefault(" ".join(data.notes), []).append(name)
    notes = [note("file", f"In {listed(names)}: {text}") for text, names in names_of_remark.items()]
    result = replace(result, notes=notes + result.notes)
    finish(_with_command(result, context, files), report)
