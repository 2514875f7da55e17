"""What a long run shows of itself: a line for each step, and the best parameters in a file."""

from __future__ import annotations

import json
import math
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from betahat.core.files import replacing
from betahat.models.external.evaluations import Evaluations
from betahat.models.observations import Observations
from betahat.models.parameters import Parameters
from betahat.solvers.squares.descent import Descent

FORMAT, VERSION = "betahat best parameters", 1


class Progress:
    """Follows the solver's moves."""

    def __init__(
        self,
        evaluations: Evaluations,
        parameters: Parameters,
        data: Observations,
        best: Path,
        printing: bool,
    ) -> None:
        self._evaluations, self._parameters, self._data = evaluations, parameters, data
        self._best, self._printing, self._began = best, printing, time.monotonic()
        self._lowest = math.inf
        self._unsaved: dict[str, Any] | None = None
        # Steps that come from a journal need not be saved, and must not replace better ones.
        evaluations.before_running = self.save

    def moved(self, s: Descent) -> None:
        """Report the current point. Its errors are in the target's units."""
        misses = (self._evaluations.outputs(s.x) - self._data.y)[self._data.used]
        rms, count = math.sqrt(np.mean(misses**2)), self._evaluations.count
        if not s.steps:
            self._print(f"The best parameters so far are kept in {self._best}")
            self._print("step  evaluations  failed    RMS error    largest    lambda   seconds")
        self._print(
            f"{s.steps:4}  {count:11}  {len(self._evaluations.failures):6}  {rms:11.6g}  "
            f"{abs(misses).max():9.3g}  {s.damping:8.2g}  {time.monotonic() - self._began:8.1f}"
        )
        if s.cost <= self._lowest:
            values = self._parameters.expand(s.x).tolist()
            params = dict(zip(self._parameters.layout.labels, values, strict=True))
            self._lowest = s.cost
            self._unsaved = {"evaluations": count, "rss": s.cost, "rms": rms, "params": params}

    def save(self) -> None:
        """Replace the file of the best parameters in one stroke, if there are better ones."""
        if self._unsaved:
            document = {"format": FORMAT, "version": VERSION, **self._unsaved}
            with replacing(self._best) as draft:
                draft.write_text(json.dumps(document, indent=2) + "\n", encoding="utf-8")
            self._unsaved = None

    def _print(self, line: str) -> None:
        if self._printing:
            try:
                print(line, file=sys.stderr, flush=True)
            except OSError:  # the terminal of a run in the background has closed
                self._printing = False
