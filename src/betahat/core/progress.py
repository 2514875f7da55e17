"""A progress bar that appears only once work has proved slow."""

import time
from typing import Any

#: The seconds to wait, from the end of the first piece of work, which may have been compiling.
_DELAY = 2.0


class ProgressBar:
    """Counts work, and loads tqdm only if there is time to show it."""

    def __init__(self, title: str, unit: str, shown: bool) -> None:
        self._title, self._unit, self._shown = title, unit, shown
        self._done, self._first_ended = 0, 0.0
        self._bar: Any = None

    def advance(self, count: int, total: int) -> None:
        """Count more of the work as done. The total may change on the way."""
        self._done += count
        if self._bar is not None:
            self._bar.total = total
            self._bar.update(count)
        elif not self._first_ended:
            self._first_ended = time.perf_counter()
        elif self._shown and time.perf_counter() > self._first_ended + _DELAY:
            from tqdm import tqdm

            style = {"unit": f" {self._unit}", "unit_scale": True, "mininterval": 0.5}
            self._bar = tqdm(
                desc=self._title, total=total, initial=self._done, leave=False, **style
            )

    def close(self) -> None:
        """Take the bar off the screen."""
        if self._bar is not None:
            self._bar.close()
