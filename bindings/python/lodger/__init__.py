"""Language models on your own machine."""

from lodger._version import __version__

__all__ = ["__version__"]
