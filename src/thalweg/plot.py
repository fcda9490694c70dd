"""Pictures of a descent. Each takes one run or several, accepts `ax`, and returns the axes it drew on."""

from thalweg.views.animation import animate
from thalweg.views.bars import coefficients
from thalweg.views.contours import contour
from thalweg.views.curves import loss, parameter
from thalweg.views.fits import fit
from thalweg.views.surfaces import surface

__all__ = ["animate", "coefficients", "contour", "fit", "loss", "parameter", "surface"]
