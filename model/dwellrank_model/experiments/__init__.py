"""Ablations, which measure what each part of the model is worth on a log."""
