"""`betahat anpass`: a replacement for the ANPASS programs."""

import argparse
import sys
from pathlib import Path

from betahat.anpass.programs import Outcome, run_directives, run_passes
from betahat.anpass.reader import decode
from betahat.anpass.writer import write_all
from betahat.cli import options
from betahat.core.errors import InputError

_FIELDS = "params stderr converged kind point energy rss notes"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    parser.epilog = "Without IN: one pass from standard input to standard output, as in Fortran."
    add("source", metavar="IN", nargs="?", type=Path, help="the input file, such as anpass1.in")
    add("out", metavar="OUT", nargs="?", type=Path, help="the report (default: IN with .out)")
    add("-q", "--quiet", action="store_true", help="write no reports")
    add("-once", "--once", action="store_true", help="do only the first pass")
    add("-debug", "--debug", action="store_true", help="list every constant on standard error")
    add("--no-refit", action="store_true", help="seek no stationary point (normal coordinates)")
    add("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> None:
    field, files, printed = _compute(arguments)
    write_all(files)
    if arguments.json:
        options.print_json(field, *_FIELDS.split())
    elif not arguments.quiet:
        print(printed or field.outline() + "\n", end="")
    if arguments.debug:
        print(field.summary(rows=None), file=sys.stderr)
    for note in field.notes:
        print(f"betahat: warning: {note}", file=sys.stderr)


def _compute(arguments: argparse.Namespace) -> Outcome:
    source, search = arguments.source, not arguments.no_refit
    if source is None:
        if sys.stdin.isatty():
            raise InputError("Name an input file, or redirect one: betahat anpass < anpass1.in")
        return run_directives(decode(sys.stdin.buffer.read()), "standard input", search=search)
    out = arguments.out or Path(f"{str(source).removesuffix('.in')}.out")
    return run_passes(source, None if arguments.quiet else out, once=arguments.once, search=search)
