"""On very many rows, take the first steps on a sample of them.

The sample's minimum lies a few standard errors from that of all the rows, however far off the start
was. From there the model is all but linear, and about three passes over the data finish the fit.
"""

from __future__ import annotations

from betahat.inference.squares.minimum import DEFAULTS, Run, Settings
from betahat.models.squares.residuals import SAMPLED_RUN, CompiledModel, Model
from betahat.solvers.squares.descent import LOG_LENGTH, Descent, Stop

#: A sample has about this many rows, and is not taken from fewer than `_MIN_ROWS`.
_SAMPLE, _MIN_ROWS = 25_000, 200_000
#: The steps allowed on the sample, and then on all the rows.
_PILOT_STEPS, _FINAL_STEPS = 200, 12
#: Standard errors may differ by this factor from those that the sample foretells.
_AGREEMENT = 1.5


def run_from_start(model: Model, settings: Settings) -> Run:
    """Return the run from the model's start, by way of a sample if that leads to the same place.

    A sample can miss a narrow feature and fit noise instead. The rows outside it then add too much
    or too little to what is known of some parameter, and the run is made again without it.
    """
    rows = model.observations.count
    if rows < _MIN_ROWS or not isinstance(model, CompiledModel) or not _may_sample(model, settings):
        return Run(model, settings)
    pilot, thinning = Descent.of_size(len(model.parameters.start)), rows // _SAMPLE
    # One row more, so that the runs drift across the lines of an image.
    pilot.skipped = SAMPLED_RUN * (thinning - 1) + 1
    while not model.advance(pilot, model.parameters.start, _PILOT_STEPS, LOG_LENGTH):
        pass
    if pilot.stop == Stop.CONVERGED and pilot.plain:
        run = Run(model, settings._replace(max_steps=_FINAL_STEPS), pilot.x)
        run.settings = settings
        if run.answered and run.state.plain:
            ratios = run.state.errors * thinning**0.5 / pilot.errors
            if ((ratios > 1 / _AGREEMENT) & (ratios < _AGREEMENT)).all():
                return run
    return Run(model, settings)


def _may_sample(model: CompiledModel, settings: Settings) -> bool:
    """Someone who chooses the steps, or watches them, is to get them all."""
    usual = settings._replace(search=None, discreet=False) == DEFAULTS
    return usual and model.compiled.routine.streams
