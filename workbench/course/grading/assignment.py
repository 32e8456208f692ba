"""The record that `assign` leaves for `grade`. It holds no answer, so students may see it."""

import hashlib
import json
import os
import secrets
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

FILE, FORMAT, VERSION = "assignment.json", "workbench.assignment", 1
#: The marks have these columns beside the exercises', so no exercise may have such a name.
TEXT_COLUMNS = ("submission", "total", "notes", "student", "student name")
STAMP_COLUMN = "as graded"


@dataclass(frozen=True)
class Assignment:
    functions: dict[str, str]  # by the exercise's name, in order
    hidden: list[str]  # the exercises that have a file in the private folder
    private: str | None  # that folder, seen from this one
    students: list[str]
    secret_hash: str | None

    def as_json(self) -> str:
        return json.dumps({"format": FORMAT, "version": VERSION, **asdict(self)}, indent=1) + "\n"

    def private_folder(self, folder: Path) -> Path | None:
        """Where `assign` found the hidden checks, if the homework in `folder` has any."""
        return Path(os.path.normpath(folder / self.private)) if self.private else None

    @classmethod
    def load(cls, folder: Path) -> Self:
        if not (path := folder / FILE).is_file():
            raise ValueError(
                f"{folder} has no {FILE}; name the folder that `workbench assign` wrote"
            )
        try:
            stored = json.loads(path.read_bytes())
            found = stored.pop("format"), stored.pop("version")
            if found == (FORMAT, VERSION):
                loaded = cls(**stored)
                # Joining raises TypeError unless each of these names is text.
                "".join([*loaded.functions.values(), *loaded.hidden, *loaded.students])
                return loaded
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise ValueError(f"{path} is damaged: {error}") from None
        raise ValueError(f"{path} has format {found}, but this release reads {FORMAT, VERSION}")


def secret_path(folder: Path) -> Path:
    """Beside the folder, since that is given to the class."""
    return Path(f"{folder.resolve()}.secret")


def make_secret(path: Path) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        print(secrets.token_hex(32), file=file)


def read_secret(path: Path, known_hash: str | None) -> tuple[bytes, str]:
    """The secret, and its hash."""
    if not path.is_file():
        raise ValueError(f"the mysteries' secret is not at {path}; name its file with --secret")
    if len(secret := path.read_bytes().strip()) < 16:
        raise ValueError(f"the secret in {path} could be guessed: it needs 16 characters or more")
    own_hash = hashlib.sha256(secret).hexdigest()[:16]
    if known_hash not in (None, own_hash):
        raise ValueError(f"{path} is not the secret that chose these mysteries")
    return secret, own_hash
