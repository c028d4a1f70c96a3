"""The ways in which a request fails. Each message is a cause, for the caller's own sentence."""


class HttpFailure(Exception):
    """No whole reply came. Raised as it is, the connection broke or the server spoke no HTTP."""

    proxy = ""  # the host and port of the proxy that the request went through


class NotConnected(HttpFailure):
    """The request was never sent."""


class ConnectTimeout(NotConnected):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"no connection within {seconds:g} s")


class UntrustedCertificate(NotConnected):
    """The server's certificate is for another name, out of date, or from an unknown authority."""


class StaleConnection(HttpFailure):
    """A kept connection closed before the whole request had been written to it."""


class Silence(HttpFailure):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"sent nothing for {seconds:g} s")
        self.seconds = seconds


class Unworkable(HttpFailure):
    """Trying again cannot help: a setting is wrong, or the server asks for what is not done."""
