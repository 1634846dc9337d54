"""Measuring a bundle on a log, and deciding whether it may go live. It needs no torch."""
