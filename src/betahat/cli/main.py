"""Choose a command, run it, and turn its outcome into an exit status."""

import argparse
import io
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from betahat import __version__
from betahat.core.errors import ConvergenceError, FitWarning, InputError

COMMANDS = {
    "fit": "fit a formula to the columns of a file, by nonlinear least squares",
    "solve": "solve equations",
    "lm": "fit a linear model to the columns of a file, as R's lm does",
    "glm": "fit a generalised linear model to the columns of a file, as R's glm does",
    "mle": "maximise a likelihood of the columns of a file",
    "sample": "draw from a density by Markov chain Monte Carlo",
    "calibrate": "fit the parameters of an external program, as a job file describes",
    "anpass": "fit a quartic force field to the energies in an input file",
}

NO_ANSWER, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return 0 for an answer, 1 for no answer and 2 for bad input."""
    argv = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot take a Greek name
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(prog="betahat", description="Estimate a model's parameters.")
    parser.add_argument("--version", action="version", version=f"betahat {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if name in argv[:1]:  # only the chosen command is imported, so that each starts at once
            module = import_module(f"betahat.cli.{name}")
            module.add_arguments(command)
            command.set_defaults(run=module.run)
    arguments = parser.parse_args(argv)
    try:
        with warnings.catch_warnings(action="ignore", category=FitWarning):  # reports hold them
            arguments.run(arguments)
    except (InputError, OSError, ConvergenceError) as error:
        print(f"betahat: {error}", file=sys.stderr)
        return NO_ANSWER if isinstance(error, ConvergenceError) else BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    return 0
