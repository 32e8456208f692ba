"""The record that `assign` leaves in a homework's folder for `grade`, and the homework's secret.

The record holds no answer, so students may see it. The secret decides which mystery sampler each
student gets, so it lies outside the folder, and the record holds only its hash.
"""

import hashlib
import json
import os
import secrets
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from msgspec import Struct

from workbench.plumbing.schemas import require_fit

FILE = "assignment.json"
FORMAT = "workbench.assignment"
VERSION = 1
#: The marks have these columns beside the exercises', so no exercise may have such a name.
TEXT_COLUMNS = ("submission", "total", "notes", "student", "student name")
STAMP_COLUMN = "as graded"
_LEAST_SECRET_BYTES = 16


class StoredAssignment(Struct, forbid_unknown_fields=True):
    """What each field of a stored `Assignment` may hold."""

    functions: dict[str, str]
    hidden: list[str]
    private: str | None
    students: list[str]
    secret_hash: str | None


@dataclass(frozen=True)
class Assignment:
    """What one homework consists of."""

    #: The name of the function that a student writes, by the exercise's name and in order.
    functions: dict[str, str]
    #: The exercises that have a file in the instructor's private folder.
    hidden: list[str]
    #: The path of the private folder, relative to the homework's folder.
    private: str | None
    #: The students who each have a mystery sampler.
    students: list[str]
    secret_hash: str | None

    def as_json(self) -> str:
        """The text of the record's file."""
        return json.dumps({"format": FORMAT, "version": VERSION, **asdict(self)}, indent=1) + "\n"

    def private_folder(self, folder: Path) -> Path | None:
        """Where `assign` found the hidden checks, if the homework in `folder` has any."""
        return Path(os.path.normpath(folder / self.private)) if self.private else None

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read the record in a homework's folder. A missing or damaged one raises ValueError."""
        path = folder / FILE
        if not path.is_file():
            raise ValueError(
                f"{folder} has no {FILE}; name the folder that `workbench assign` wrote"
            )
        try:
            stored = json.loads(path.read_bytes())
            found = stored.pop("format"), stored.pop("version")
            if found == (FORMAT, VERSION):
                require_fit(stored, StoredAssignment)
                return cls(**stored)
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error}") from None
        raise ValueError(f"{path} has format {found}, but this release reads {FORMAT, VERSION}")


def secret_path(folder: Path) -> Path:
    """Where the secret lies by default: beside the homework's folder, which the class is given."""
    return Path(f"{folder.resolve()}.secret")


def make_secret(path: Path) -> None:
    """Write a new secret that only its owner may read. An existing file is never replaced."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        print(secrets.token_hex(32), file=file)


def read_secret(path: Path, knsecret_hash: str | None) -> tuple[bytes, str]:
    """Return the secret and its hash, which must equal `knsecret_hash` if one is given."""
    if not path.is_file():
        raise ValueError(f"the mysteries' secret is not at {path}; name its file with --secret")
    secret = path.read_bytes().strip()
    if len(secret) < _LEAST_SECRET_BYTES:
        raise ValueError(
            f"the secret in {path} could be guessed: it needs {_LEAST_SECRET_BYTES} characters "
            "or more"
        )
    secret_hash = hashlib.sha256(secret).hexdigest()[:16]
    if knsecret_hash not in (None, secret_hash):
        raise ValueError(f"{path} is not the secret that chose these mysteries")
    return secret, secret_hash
