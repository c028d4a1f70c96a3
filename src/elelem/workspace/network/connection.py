"""One connection from a command: whose it is, whether it may go on, and carrying it."""

import contextlib
import re
import select
import socket
from collections.abc import Callable, Iterator

from elelem.base.proxies import Proxy
from elelem.workspace.network import dialling, relay
from elelem.workspace.network.hosts import Endpoint, allow_host, parse_endpoint
from elelem.workspace.network.messages import Head, Reader, answer
from elelem.workspace.network.questions import HostQuestions
from elelem.workspace.network.rules import Ruling
from elelem.workspace.network.ticket import Ticket

_REQUEST = r"([A-Z-]+) ([!-~\x80-\xff]+) (HTTP/1\.[01])"
_ADDRESS = r"(?i)(https?)://(?:[^/?#]*@)?([^/?#]*)([^#]*).*"


class _Refused(Exception):
    pass


class ProxyConnection:
    """`identify` is given the password that the client sent, if any."""

    def __init__(
        self,
        client: socket.socket,
        identify: Callable[[str], Ticket | None],
        questions: HostQuestions,
    ) -> None:
        self._client, self._identify, self._questions = client, identify, questions
        self._far: list[socket.socket] = []

    def hang_up(self) -> None:
        relay.hang_up([self._client, *self._far])

    def serve(self, port: int) -> None:
        """As a proxy; or, given a `port`, as a stand-in for this machine's server there."""
        try:
            with contextlib.suppress(OSError):
                self._client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._forward(port) if port else self._proxy()
        finally:
            for each in (self._client, *self._far):
                each.close()

    def _forward(self, port: int) -> None:
        endpoint = Endpoint(self._client.getsockname()[0], port)
        try:
            if not (ticket := self._identify("")):
                raise _Refused("The sandbox gives a read-only command no network.")
            with self._reaching(ticket, endpoint):
                far = self._open(ticket, endpoint, None)
        except _Refused as refusal:  # it is most likely an index, which speaks HTTP
            return self._answer("403 Refused by the sandbox", str(refusal))
        return relay.tunnel(self._client, far.source)

    def _proxy(self) -> None:
        near = Reader(self._client)
        try:
            self._client.settimeout(dialling.PATIENCE)
            head = near.head()
            self._client.settimeout(None)
            if not (request := re.fullmatch(_REQUEST, head.first)):
                raise ValueError("this is no HTTP request")
            if not (ticket := self._identify(head.password)):
                text = "This proxy serves only the commands in elelem's sandbox."
                challenge = "Proxy-Authenticate", 'Basic realm="elelem"'
                self._answer("407 Proxy Authentication Required", text, challenge)
            elif request[1] == "CONNECT":
                self._connect(ticket, near, parse_endpoint(request[2]))
            else:
                self._request(ticket, near, head, *request.groups())
        except _Refused as refusal:
            self._answer("403 Refused by the sandbox", str(refusal))
        except ValueError as error:
            self._answer("400 Bad Request", f"The sandbox's proxy cannot use this: {error}.")
        except OSError as error:
            self._answer("502 Bad Gateway", str(error))

    def _connect(self, ticket: Ticket, near: Reader, endpoint: Endpoint) -> None:
        with self._reaching(ticket, endpoint):
            scheme = "http" if endpoint.port == 80 else "https"
            far = self._open(ticket, endpoint, dialling.upstream_for(scheme, endpoint))
        self._client.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n" + far.unread)
        far.source.sendall(near.unread)
        relay.tunnel(self._client, far.source)

    def _request(
        self, ticket: Ticket, near: Reader, head: Head, method: str, target: str, version: str
    ) -> None:
        if target.startswith("/") and head.values("host"):  # it was meant for a refused index
            target = f"http://{head.values('host')[0]}{target}"
        if not (address := re.fullmatch(_ADDRESS, target)) or address[1].lower() != "http":
            raise ValueError("give a whole http:// address, or use CONNECT")
        endpoint, body = parse_endpoint(address[2], 80), near.body(head)
        host = str(endpoint).removesuffix(":80")
        target, fields = "/" + address[3].removeprefix("/"), [("Host", host)]
        with self._reaching(ticket, endpoint):
            upstream = dialling.upstream_for("http", endpoint)
            if upstream and upstream.scheme.startswith("http"):
                far = self._keep(Reader(dialling.dial_proxy(upstream)))
                target, fields = f"http://{host}{target}", fields + dialling.login(upstream)
            else:
                far = self._open(ticket, endpoint, upstream)
            far.source.sendall(head.passed_on(f"{method} {target} {version}", *fields))

        def send() -> None:
            for piece in body:
                far.source.sendall(piece)
            while self._client.recv(1 << 16):
                continue
            far.source.shutdown(socket.SHUT_WR)

        def receive() -> None:
            while (reply := far.head()).status < 200:
                self._client.sendall(bytes(reply))
            if reply.status == 407 and upstream:
                ticket.note(f"The user's proxy {upstream.netloc} answered 407: it wants a login.")
            self._client.sendall(reply.passed_on(reply.first) + far.unread)
            relay.carry(far.source, self._client)

        relay.both_ways(self._client, far.source, send, receive)

    @contextlib.contextmanager
    def _reaching(self, ticket: Ticket, endpoint: Endpoint) -> Iterator[None]:
        """Around the dialling of a host, which does not begin unless the host is allowed."""
        if refusal := admit(ticket, endpoint, self._questions, self._has_gone):
            raise _Refused(refusal)
        try:
            yield
        except (OSError, ValueError) as error:
            why = getattr(error, "strerror", None) or error
            ticket.note(text := f"{endpoint} is allowed, but could not be reached: {why}.")
            raise OSError(text) from None

    def _open(self, ticket: Ticket, endpoint: Endpoint, upstream: Proxy | None) -> Reader:
        if upstream:
            return self._keep(dialling.tunnel_through(upstream, endpoint))
        rules = ticket.rules()
        rulings = {each: rules.judge_address(endpoint, each) for each in dialling.resolve(endpoint)}
        allowed = [each for each, ruling in rulings.items() if ruling.outcome == "allow"]
        if not allowed:
            raise _Refused(_refuse(ticket, endpoint, next(iter(rulings.values()))))
        return self._keep(Reader(dialling.dial(allowed, endpoint.port)))

    def _has_gone(self) -> bool:
        gone = select.poll()
        gone.register(self._client, getattr(select, "POLLRDHUP", select.POLLHUP))
        return bool(gone.poll(0))

    def _keep(self, far: Reader) -> Reader:
        self._far.append(far.source)
        return far

    def _answer(self, status: str, text: str, *fields: tuple[str, str]) -> None:
        self._client.sendall(answer(status, text, *fields))
        # Closing a socket with unread input would reset it, and the client might miss the answer.
        self._client.shutdown(socket.SHUT_WR)
        self._client.settimeout(1)
        while self._client.recv(1 << 16):
            continue


def admit(
    ticket: Ticket, endpoint: Endpoint, questions: HostQuestions, has_gone: Callable[[], bool]
) -> str | None:
    """Why the command may not connect there, if it may not. This waits for any question."""
    ruling = ticket.rules().judge(endpoint)
    if ruling.outcome in ("new", "ask") and ticket.gatekeeper.can_ask:
        if not questions.wait_for_answer(ticket, endpoint, ruling, has_gone):
            return "The user has not answered."
        ruling = ticket.rules().judge(endpoint)
    if ruling.outcome in ("new", "ask") and ticket.answers.get(ruling.subject, "") is None:
        ruling = Ruling("allow")
    if ruling.outcome != "allow":
        return _refuse(ticket, endpoint, ruling)
    if note := ticket.indexes.note_on(endpoint):
        ticket.note(note)
    return None


def _refuse(ticket: Ticket, endpoint: Endpoint, ruling: Ruling) -> str:
    outcome, subject = ruling
    reason = ticket.answers.get(subject)
    if outcome == "deny":
        why = f"the rule network({subject}) denies it. Do not try to get around it."
    elif reason is not None:
        why = f"the user said no{': ' + reason if reason else '.'}"
    elif outcome == "ask":
        why = f"the rule network({subject}) asks about it, and nobody answered."
    else:
        why = "it leads to a private address" if outcome == "private" else "it is not allowed"
        if endpoint.is_loopback:
            why = "it is a server that no command started"
        why += f". The user can grant it with {allow_host(subject)}."
        ticket.gatekeeper.refused(endpoint, subject)
        ticket.wanted += [subject] * endpoint.is_loopback
    ticket.note(text := f"The sandbox refused a connection to {endpoint}: {why}")
    return text
