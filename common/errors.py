"""byzmd's errors. A ByzmdError reaches the user as one message, without a traceback."""

from collections.abc import Iterator
from contextlib import contextmanager

_MALFORMED = ValueError, TypeError, LookupError, OverflowError, RecursionError


class ByzmdError(Exception):
    """Base of every error that byzmd raises on purpose."""

    exit_status = 1

    def __init__(self, message: str, shareable: str | None = None) -> None:
        super().__init__(message)
        self.shareable = shareable
        """The cause in words that quote nothing private, for a worker to tell its master."""

    @classmethod
    @contextmanager
    def guard(
        cls, message: str, *kinds: type[BaseException], advice: str = "", shareable: str = ""
    ) -> Iterator[None]:
        """Raise this error in place of a library's: of those `kinds`, or else of malformed data.

        A `message` that ends in a colon is followed by the library's own words, and any `advice`.
        """
        try:
            yield
        except kinds or _MALFORMED as error:  # noqa: B030
            if isinstance(error, ByzmdError):
                raise
            words = getattr(error, "strerror", "") or "no " * (type(error) is KeyError) + str(error)
            cause = f" {words!s:.400}{advice}"  # They may quote a whole cell of a damaged file.
            raise cls(message + cause * message.endswith(":"), shareable) from None


class InputError(ByzmdError, ValueError):
    """A setting or a file is wrong; the message says which, and how to mend it."""

    exit_status = 2


class RunError(ByzmdError, RuntimeError):
    """The settings were fine, but the run cannot go on."""


class SiteDeclines(RunError):
    """A site's policy, or its privacy budget, does not allow what the master asks."""


class Refusal(SiteDeclines):
    """The site does not agree to a job or a query. Both ends are told why."""

    def __init__(self, why: str) -> None:
        super().__init__(f"this worker refuses the job: {why}", f"it refuses the job: {why}")


class ToleranceError(InputError):
    """A defense cannot withstand as many attackers as it was asked to."""


class DivergedError(RunError):
    """The weights or most gradients are no longer finite."""


class PeerError(Exception):
    """The other side broke the protocol. The text completes the sentence "it sent ..."."""
