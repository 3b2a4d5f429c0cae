"""Trains ColourNet on drawn scenes and real pictures, as the runtime's own C code measures them."""

from saytrack.train.colour.training import fit_colour

__all__ = ["fit_colour"]
