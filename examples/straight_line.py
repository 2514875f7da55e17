"""Fit a straight line to eleven points, and plot it."""

from matplotlib import pyplot

import betahat as bh

x = range(11)
y = [2.3, 3.4, 7.6, 8.1, 9.4, 13.6, 14.5, 15.9, 18.6, 21.7, 21.8]

fit = bh.polyfit(x, y, 1)
print(fit)

value, low, high = fit.predict(12, interval="prediction")
print(f"\nA new y at x = 12: {value:.1f}, with 95% limits {low:.1f} and {high:.1f}")

fit.plot()
pyplot.show()
