"""Deciding which student on the roster each submission belongs to.

There are up to three witnesses: the course system's id, the name on the submission, and the
handout that its notebook was made from. A submission is matched when those that speak agree on one
student, and no other sender has as good a claim. Otherwise the teacher is asked, since a wrong
match would put a mark in the wrong row, and could show a student another's answer.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum

from workbench.course.grading.downloads import Sender
from workbench.course.grading.roster import Roster, Student, words_of
from workbench.course.grading.submissions import Submission, named_in

_ASK = "Write whose it is in the column “student”, and run grade again."
_SECTION = (
    "Its notebooks have several names or folders, and were taken for one student's. If they are "
    "several students', name those with --gradebook, or move their work up a level."
)


class IdentityEvidence(IntEnum):
    """What a match rests on, from the weakest."""

    NONE = 0
    HANDOUT = 1  # anyone could have copied it
    NAME = 2
    TEACHER = 3


@dataclass
class Match:
    submission: Submission
    student: Student | None = None
    evidence: IdentityEvidence = IdentityEvidence.NONE
    #: For the teacher alone, since they may name other students.
    notes: list[str] = field(default_factory=list)

    def ask(self, doubt: str) -> "Match":
        self.student = None
        self.evidence = IdentityEvidence.NONE
        self.notes = [f"{doubt} {_ASK}"]
        return self


def _listed(students: set[Student]) -> str:
    return " or ".join(sorted(student.key for student in students))


def _is_someone_else(sender: Sender, student: Student, *, parts_needed: int) -> bool:
    """Whether both have names, and too few parts of the student's are in the sender's."""
    letters = "".join(words_of(sender.name))
    words = words_of(student.known_name)
    return bool(letters) and sum(word in letters for word in words) < min(parts_needed, len(words))


def _named_by_system(sender: Sender, roster: Roster) -> tuple[set[Student], str]:
    """The students whom a course system's fields can mean, or a doubt about them."""
    by_id = set().union(*map(roster.with_id, sender.ids))
    by_name = roster.with_name(sender.name)
    if by_id and by_name and not by_id & by_name:
        return set(), f"Its id is that of {_listed(by_id)}, but its name is {_listed(by_name)}."
    if by_id and all(_is_someone_else(sender, student, parts_needed=1) for student in by_id):
        return set(), f"Its id is that of {_listed(by_id)}, but its name is not."
    return by_id & by_name or by_id or by_name, ""


def _could_be_a_longer_name(submission: Submission) -> bool:
    """Unless a handout says so, "Ann Lee Lopez" need not be from the roster's Ann Lee."""
    notebooks = submission.notebooks
    return bool(submission.stray_words and notebooks and not notebooks[0].handout_of)


def _match_alone(submission: Submission, roster: Roster) -> Match:
    match = Match(submission)
    sender = submission.senders[0]
    if submission.is_labelled:
        named, doubt = _named_by_system(sender, roster)
        if doubt:
            return match.ask(doubt)
    else:
        named = named_in(sender.name, roster)
    keys = {notebook.handout_of for notebook in submission.notebooks}
    handouts = {student for student in roster.students if student.key in keys}

    if named and not handouts <= named:
        others = _listed(handouts - named)
        return match.ask(
            f"It is named for {_listed(named)}, but made from the handout of {others}."
        )
    if len(candidates := handouts or named) > 1:
        return match.ask(f"It could be from {_listed(candidates)}.")
    if not candidates:
        return match.ask("It matches nobody on the roster.")
    (student,) = candidates
    if not named and submission.is_labelled and _is_someone_else(sender, student, parts_needed=2):
        return match.ask(
            f"It is named for {sender.name}, but made from the handout of {student.key}."
        )
    if sender.canvas_id and student.canvas_id not in ("", sender.canvas_id):
        return match.ask(f"It seems to be from {student.key}, but has another Canvas id.")
    match.student = student
    match.evidence = IdentityEvidence.NAME if len(named) == 1 else IdentityEvidence.HANDOUT
    if _could_be_a_longer_name(submission):
        words = " and ".join(f"“{word}”" for word in sorted(submission.stray_words))
        match.notes.append(f"Its name also has {words}, so check that it is from {student.key}.")
    return match


def _merged(matches: list[Match]) -> Match:
    """Files that a student named in several ways, such as "ann" and "ann final", as one."""
    first, *others = sorted(matches, key=lambda match: not match.submission.notebooks)
    for other in (match.submission for match in others):
        first.submission.senders += other.senders
        # A loose file that only has the student's name in it is not for their code to read.
        first.submission.uploads += other.uploads if other.notebooks else []
        first.submission.notebooks += other.notebooks
        first.submission.remarks += other.remarks
    first.submission.notebooks.sort(key=lambda notebook: notebook.upload.recency, reverse=True)
    return first


def _are_one_persons(claims: list[Match]) -> bool:
    """Whether submissions that all have one student's name in them are safe to merge."""
    # Two accounts of a course system are two people, whatever their names.
    if sum(claim.submission.is_labelled for claim in claims) > 1:
        return False
    with_work = [claim.submission for claim in claims if claim.submission.notebooks]
    return len(with_work) < 2 or not any(map(_could_be_a_longer_name, with_work))


def _settle_rivals(student: Student, claims: list[Match]) -> list[Match]:
    """Leave at most one submission matched to the student."""
    best = max(claim.evidence for claim in claims)
    leaders = [claim for claim in claims if claim.evidence == best]
    rivals = [claim for claim in claims if claim.evidence < best]
    if len(leaders) > 1 and best == IdentityEvidence.TEACHER:
        names = " and ".join(claim.submission.name for claim in leaders)
        raise ValueError(f"the marks give {student.key} as the student of {names}; leave one")
    if len(leaders) == 1 or (best == IdentityEvidence.NAME and _are_one_persons(leaders)):
        winners = [_merged(leaders)]
    else:
        winners = []
        rivals = claims
    doubt = f"Another submission also seems to be from {student.key}."
    return [*winners, *(rival.ask(doubt) for rival in rivals)]


def _as_the_teacher_says(submission: Submission, ruling: str, roster: Roster) -> Match:
    if not ruling.strip():
        return Match(submission)
    if len(found := roster.with_id_or_name(ruling.strip())) != 1:
        raise ValueError(
            f"the marks give {ruling!r} as the student of {submission.name}, but that is not one "
            f"student on the roster; write {_listed(found) or 'an id or a whole name'}, "
            "or leave the cell empty"
        )
    return Match(submission, found.pop(), IdentityEvidence.TEACHER)


def match_all(
    submissions: list[Submission], roster: Roster, rulings: Mapping[str, str]
) -> list[Match]:
    """Match a class. `rulings` has what the teacher wrote for the student, by sender's account."""
    claims: dict[Student | None, list[Match]] = defaultdict(list)
    for submission in submissions:
        if not roster.students:
            match = Match(submission)
        elif (ruling := rulings.get(submission.senders[0].account)) is not None:
            match = _as_the_teacher_says(submission, ruling, roster)
        else:
            match = _match_alone(submission, roster)
        if match.student is None and submission.may_be_several:
            match.notes.append(_SECTION)
        claims[match.student].append(match)
    matches = claims.pop(None, [])
    for student, rivals in claims.items():
        assert student is not None
        matches += _settle_rivals(student, rivals)
    return sorted(matches, key=lambda match: match.submission.name)
