"""Errors that the user can fix. Each message is one line that says how."""


class BundleError(ValueError):
    """A bundle is missing, damaged, or of a newer format."""


class LogError(ValueError):
    """The log lacks what training or evaluation needs."""


class SettingError(ValueError):
    """A setting or an experiment is unknown, or its value is out of range."""
