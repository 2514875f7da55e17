"""`betahat glm`."""

from __future__ import annotations

import argparse

from betahat.cli import lm


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--family", default="gaussian", help="as in R, such as binomial or poisson")
    parser.add_argument("--link", help="as in R, such as probit or log")
    parser.add_argument("--variance", help="of the quasi family, such as mu^2")
    parser.add_argument("--theta", type=float, help="of negative.binomial, if it is known")
    parser.add_argument("--firth", action="store_true", help="finite estimates under separation")
    lm.add_arguments(parser)


def run(arguments: argparse.Namespace) -> None:
    from betahat.estimators.glm import glm

    lm.run_with(glm, arguments, "family", "link", "variance", "theta", "firth")
