"""The four-tower network and its losses, in torch."""
