"""Where users' pickles of these classes look for them."""

from oneshot.inference.prediction import Answer, Candidate, Comparison, Gallery, Predictor, load

__all__ = ["Answer", "Candidate", "Comparison", "Gallery", "Predictor", "load"]
