"""The exceptions that the SDK raises."""


class DwellrankError(Exception):
    """The base of the SDK's exceptions."""


class WireError(DwellrankError, ValueError):
    """Bytes that aren't a payload or a batch. The message starts with the field at fault."""


class TooLargeError(WireError):
    """A message, or a part of one, is over its limit."""


class SearchError(DwellrankError):
    """A search that gave no results page."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status
        """The HTTP status, or `None` if no answer came."""


class UsageError(DwellrankError):
    """A call that makes no sense. It never reaches the app: it is logged, and counted in `stats()`."""


class TransientError(DwellrankError):
    """Something that is nobody's fault, such as being offline. It is logged, but isn't counted as a fault."""


class StorageError(DwellrankError):
    """The file can't be written: the disk is full, say, or the folder is read-only."""
