"""Pictures of a descent. Each takes one run or several, accepts `ax`, and returns the axes it drew on."""

from thalweg.views.animation import animate
from thalweg.views.curves import loss, parameter
from thalweg.views.fits import coefficients, fit
from thalweg.views.maps import contour, surface

__all__ = ["animate", "coefficients", "contour", "fit", "loss", "parameter", "surface"]
