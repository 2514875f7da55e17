"""Tell a mistyped column from a parameter.

Any name that is not a column is a parameter, so a slip of the finger would change the model in
silence. But parameters have short names, which are all a letter or two from something.
"""

from __future__ import annotations

import re

from betahat.data.names import canonical

#: Words so usual for parameters that they are meant, though `rate` is one letter from `race`.
_PARAMETER_WORDS = """
    alpha beta gamma delta epsilon zeta eta theta kappa lambda lam rho sigma tau phi psi chi omega
    amp amplitude area asym background base baseline bottom center centre coef const decay drift
    freq frequency gain half height high hill intercept lag level loc low max mean mid min mode norm
    offset peak period phase plateau power rate rise scal scale shape shift size slope span start
    std step top var width
"""
_USUAL_PARAMETERS = frozenset(_PARAMETER_WORDS.split())
_USUAL_VARIABLES = frozenset("txyz")
_UNITS = re.compile(r"\s*[(\[/].*")
_SEPARATORS = re.compile(r"[\W_]+")
_DIGITS = re.compile(r"\d+")


def is_near_miss(name: str, column: str, *, column_needed: bool) -> bool:
    """Whether `name` was probably meant as `column`.

    `column_needed` says that the model has no column so far, which makes a slip more likely.
    """
    name, column = canonical(name).casefold(), canonical(column).casefold()
    words = _SEPARATORS.split(_UNITS.sub("", column))
    typed, meant = _SEPARATORS.sub("", name), "".join(words)
    if len(typed) == 1:  # t and T, or k and K, are often two things
        return typed == words[0] if column_needed else typed == meant and typed in _USUAL_VARIABLES
    if typed in (meant, _SEPARATORS.sub("", column)):
        return True
    if typed in _USUAL_PARAMETERS or _DIGITS.findall(typed) != _DIGITS.findall(meant):
        return False  # time0 and rate2 are numbered on purpose
    shortened = (len(typed) >= 3 and typed == words[0]) or (
        len(typed) >= 4 and meant.startswith(typed)
    )
    return shortened or _is_typo(typed, meant)


def _is_typo(typed: str, meant: str) -> bool:
    shorter, longer = sorted((len(typed), len(meant)))
    slips = 2 if shorter >= 8 else 1
    if shorter < 3 or not _within_edits(typed, meant, slips):
        return False
    if sorted(typed) == sorted(meant):
        return True
    # Few slips touch the first letter, and it is what tells Vmax from Tmax.
    return longer >= 7 or (longer >= 4 and typed[0] == meant[0])


def _within_edits(a: str, b: str, edits: int) -> bool:
    """Whether so many insertions, deletions, replacements or swaps of neighbours make a into b."""
    same = next((i for i, (p, q) in enumerate(zip(a, b, strict=False)) if p != q), None)
    if same is None:
        return abs(len(a) - len(b)) <= edits
    a, b = a[same:], b[same:]
    remainders = [(a[1:], b), (a, b[1:]), (a[1:], b[1:])]
    if a[:2] == b[1::-1]:
        remainders.append((a[2:], b[2:]))
    return edits > 0 and any(_within_edits(p, q, edits - 1) for p, q in remainders)
