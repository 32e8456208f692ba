"""`workbench adapter`, and the options through which other commands run a program as a sampler."""

import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from workbench.cli.common import bad_input, shell_word

if TYPE_CHECKING:
    from workbench.validation.programs.program import Program

#: This folder holds one for each language, with its adapter, `workbench.*`, and `example.*`.
_ADAPTERS = Path(__file__).parents[1] / "adapters"
_FILE_OPTIONS = ("raw", "column", "counts", "label", "decimal", "thousands", "header", "encoding")

_EXEC_HELP = (
    "A program to run as the sampler, such as './sampler' or 'node example.mjs'; see `workbench "
    "adapter`. It is split into arguments, and never given to a shell."
)
ExecOption = Annotated[str | None, typer.Option("--exec", metavar="COMMAND", help=_EXEC_HELP)]
ExecOptions = Annotated[
    list[str] | None,
    typer.Option("--exec", metavar="COMMAND", help=f"{_EXEC_HELP} Give it for either side."),
]
ParameterOption = Annotated[
    list[str] | None,
    typer.Option(
        metavar="NAME=VALUE",
        help="Sets a name in the program's signature, as in loc=3 or 'probs=[0.2, 0.8]'. "
        "Repeatable.",
    ),
]
TimeoutOption = Annotated[
    float | None,
    typer.Option(metavar="S", help="The most for the program's start, or one call: by default 30."),
]
SeedOption = Annotated[
    int | None, typer.Option(metavar="N", help="For the program's generator: by default 0.")
]


def _read_parameters(settings: list[str]) -> dict[str, Any]:
    from workbench.validation.programs.signature import read_value

    parameters = {}
    for setting in settings:
        name, has_value, value = (part.strip() for part in setting.partition("="))
        if not (name and has_value):
            raise ValueError(f"--parameter must be such as loc=3, but is {setting!r}")
        if name in parameters:
            raise ValueError(f"--parameter sets {name} twice")
        parameters[name] = read_value(value)
    return parameters


def programs_of(
    commands: list[str] | str | None,
    parameters: list[str] | None,
    timeout: float | None,
    seed: int | None = None,
) -> "list[Program]":
    """Make a program of each --exec. With none, the options that are for programs are refused."""
    if commands is None:
        for option, value in (("parameter", parameters), ("timeout", timeout), ("seed", seed)):
            if value is not None:
                raise ValueError(f"--{option} is for a program, which --exec names")
        return []
    from workbench.validation.programs.program import USUAL_TIMEOUT, Program

    values = _read_parameters(parameters or [])
    timeout = USUAL_TIMEOUT if timeout is None else timeout
    listed = [commands] if isinstance(commands, str) else commands
    return [Program(command, values, timeout=timeout) for command in listed]


def refuse_file_options(context: typer.Context) -> None:
    """Refuse the options that say how to read a file, in a command that reads none."""
    for option in context.command.params:
        if option.name in _FILE_OPTIONS and context.params[option.name] not in (option.default, ()):
            raise ValueError(f"{option.opts[0]} is for a file, and not for --exec")


def require_one_sampler(argument: str | None, command: str | None, noun: str) -> None:
    """Refuse a command that names both an argument, such as "a file", and --exec, or neither."""
    if argument is None and command is None:
        raise ValueError(f"give {noun}, or a program with --exec")
    if argument is not None and command is not None:
        raise ValueError(
            f"give {noun} or --exec, but not both. If {shell_word(argument)} is part of the "
            "command, put quotes around the whole command"
        )


def _first_steps(example: Path) -> str:
    """Give the commands that build and judge an example, which its first comment sets out."""
    comment = example.read_text(encoding="utf-8").partition("\n\n")[0].splitlines()
    indented = [line.removeprefix("//") for line in comment if line.startswith("//    ")]
    return textwrap.dedent("\n".join(indented))


def adapter(
    language: Annotated[str, typer.Argument(help="c, cpp, js or rust.")],
    folder: Annotated[Path, typer.Argument(help="Where to write. It is made if need be.")],
) -> None:
    """Write the one file that lets --exec call a sampler in another language, and an example.

    A file that is already there is never replaced.
    """
    from workbench.plumbing.saving import write_whole

    with bad_input():
        languages = sorted(each.name for each in _ADAPTERS.iterdir() if each.is_dir())
        if language not in languages:
            raise ValueError(
                f"the language must be one of {', '.join(languages)}, but is {language!r}. For "
                "any other, docs/protocol.md says how to write an adapter"
            )
        [ours] = (_ADAPTERS / language).glob("workbench.*")
        [example] = (_ADAPTERS / language).glob("example.*")
        theirs = folder / ours.name
        if theirs.exists() and theirs.read_bytes() != ours.read_bytes():
            raise ValueError(f"{theirs} differs from this release's adapter; move it away first")
        if folder.exists() and not folder.is_dir():
            raise ValueError(f"{folder} is a file, and not a folder")
        folder.mkdir(parents=True, exist_ok=True)
        for file in (ours, example):
            copy = folder / file.name
            if copy.exists():
                print(f"Kept {copy}, which was already there.")
            else:
                write_whole(copy, file.read_bytes())
                print(f"Wrote {copy}.")
    steps = f"cd {shell_word(str(folder))}\n{_first_steps(example)}"
    print(f"\nTo try the example:\n\n{textwrap.indent(steps, '    ')}")
