"""The four-tower ranking model. Ranking needs only NumPy and onnxruntime; `training` brings in torch."""

from dwellrank_model.errors import BundleError, LogError, SettingError
from dwellrank_model.features.history import History
from dwellrank_model.ranker import Ranker
from dwellrank_model.ranking import Ranking, Scored

__all__ = ["BundleError", "History", "LogError", "Ranker", "Ranking", "Scored", "SettingError"]
