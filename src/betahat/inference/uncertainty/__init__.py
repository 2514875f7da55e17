"""How well a fit is known: covariances, intervals and bands, for every kind of fit."""
