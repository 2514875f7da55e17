"""What every result with a report shares."""

from __future__ import annotations

from betahat.core.records import Report


class Reported:
    """Printing a result, or showing it in a notebook, gives its report."""

    __slots__ = ()

    def _report(self) -> Report:
        raise NotImplementedError

    def summary(self) -> str:
        """Return the report as text."""
        from betahat.reports.layout import as_text

        return as_text(self._report())

    def _repr_html_(self) -> str:
        from betahat.reports.layout import as_html

        return as_html(self._report())

    def __repr__(self) -> str:
        return self.summary()
