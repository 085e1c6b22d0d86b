"""Puts selection and refinement together, for ``fit`` and for ``partial_fit``."""
