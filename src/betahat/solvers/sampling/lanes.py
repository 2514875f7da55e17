"""Run chains of fixed Gaussian steps in the code of `compiler.random_walk`."""

from __future__ import annotations

from betahat.compiler.random_walk import ACCEPTED, BLOCK, POSITION, STREAM, UNDEFINED
from betahat.core.values import Array
from betahat.solvers.jit import call, kernel
from betahat.solvers.sampling.chain import Chain


@kernel
def enter(lanes: Array, lane: int, s: Chain, factor: Array) -> None:
    """Copy a chain into a lane. Its factor must be diagonal or upper triangular."""
    size = s.size
    lanes[STREAM, lane] = s.stream[0]
    lanes[ACCEPTED, lane] = lanes[UNDEFINED, lane] = 0.0
    lanes[POSITION + size, lane] = s.density
    row = POSITION + size + 1
    for j in range(size):
        lanes[POSITION + j, lane] = s.x[j]
        for k in range(j + 1):
            entry = factor[k, j] if len(factor) > 1 else factor[0, j] * (j == k)
            lanes[row, lane] = s.step * entry
            row += 1


@kernel
def leave(lanes: Array, first: int, count: int, s: Chain, stop: int, thin: int) -> None:
    """Copy a chain back from its `count` lanes, now that it has taken `stop` steps."""
    s.stream[0], s.density = lanes[STREAM, first], lanes[POSITION + s.size, first]
    for j in range(s.size):
        s.x[j] = lanes[POSITION + j, first]
    s.accepted, s.undefined = 0.0, 0
    for lane in range(first, first + count):
        s.accepted += lanes[ACCEPTED, lane]
        s.undefined += int(lanes[UNDEFINED, lane])
    s.evaluations, s.steps, s.kept = stop, stop, stop // thin


@kernel
def advance(
    walk: int,
    inputs: bytes,
    lanes: Array,
    block: Array,
    results: Array,
    record: Array,
    chains: tuple[int, int],
    span: tuple[int, int, int],
) -> None:
    """Take the steps in `span`, which is (first, stop, thin), for the chains (first, stop)."""
    done, stop, thin = span
    while done < stop:
        count = min(BLOCK, stop - done)
        call(walk, (inputs, lanes, block, count))
        kept, first = done // thin, thin - 1 - done % thin
        new = (done + count) // thin - kept
        for row in range(len(results)):
            for lane in range(chains[1] - chains[0]):
                draws = record[row, chains[0] + lane, kept : kept + new]
                states = results[row, lane, first::thin]
                for i in range(new):
                    draws[i] = states[i]
        done += count
