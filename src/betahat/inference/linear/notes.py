"""Say what the data of a linear fit do not determine."""

from __future__ import annotations

from collections.abc import Iterator

from betahat.core.notes import Note, listing
from betahat.core.values import Index
from betahat.inference.linear.responses import Responses


def linear_notes(names: tuple[str, ...], responses: Responses) -> Iterator[Note]:
    dependencies = {k: v for part in responses.parts for k, (v, _) in part.dependencies.items()}
    if dependencies:
        yield aliased_note(names, dependencies)
    if free := sorted({k for part in responses.parts for k in part.undetermined.tolist()}):
        concerned = tuple(names[k] for k in free)
        message = (
            f"There are more columns than rows, so the data do not determine {listing(concerned)}. "
            "Of all the solutions, this is the shortest."
        )
        yield Note("undetermined", concerned, message, True)
    if not min(responses.dofs):
        message = "The fit passes through every row, so nothing is left to judge it by."
        yield Note("no_degrees_of_freedom", (), message)


def aliased_note(names: tuple[str, ...], dependencies: dict[int, Index]) -> Note:
    """Return the note for aliased columns, given those that each one's dependency involves."""
    causes = []
    for k, involved in sorted(dependencies.items()):
        others = listing(names[j] for j in involved if j != k)
        relation = "a combination of those" if len(involved) > 2 else "a multiple of that"
        causes.append(f"that of {names[k]} is " + (f"{relation} of {others}" if others else "zero"))
    shown = "; ".join(causes[:4]) + "; and so on" * (len(causes) > 4)
    aliased = tuple(names[k] for k in sorted(dependencies))
    message = (
        f"The columns are dependent: {shown}. So {listing(aliased)} "
        f"{'were' if aliased[1:] else 'was'} left out, and the others take up the effect."
    )
    return Note("aliased", aliased, message, True)
