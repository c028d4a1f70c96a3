"""The classifier alone: nothing here opens a connection or looks up a name."""

import random
import socket

import pytest

from elelem.workspace.network import addresses
from elelem.workspace.network.hosts import Endpoint, canonical, parse_endpoint, parse_pattern
from elelem.workspace.network.messages import Reader
from elelem.workspace.network.rules import HostRules

OWN, PUBLIC = "93.184.215.1", "93.184.215.2"
NOT_OUTSIDE = [
    *("127.0.0.1", "127.9.9.9", "::1", "10.0.0.5", "172.16.0.1", "192.168.1.1", "100.64.0.1"),
    *("169.254.169.254", "168.63.129.16", "100.100.100.200", "fd00:ec2::254", "fe80::1"),
    *("224.0.0.1", "255.255.255.255", "::ffff:10.0.0.5", "64:ff9b::a9fe:a9fe", "2002:7f00:1::"),
    *("::10.0.0.5", "0.0.0.0", OWN, f"::ffff:{OWN}"),
]


@pytest.fixture(autouse=True)
def one_address_of_our_own(monkeypatch):
    monkeypatch.setattr(addresses, "is_own", lambda address: address == OWN)


def outcome(target, **rules):
    return HostRules(**rules).judge(parse_endpoint(target, 443)).outcome


@pytest.mark.parametrize(
    ("pattern", "fitting", "others"),
    [
        ("Example.COM.", ["example.com", "EXAMPLE.com.:22"], ["a.example.com", "xexample.com"]),
        ("*.example.com", ["a.example.com", "a.b.example.com."], ["example.com", "aexample.com"]),
        ("example.com:8443", ["example.com:8443"], ["example.com"]),
        ("bücher.example", ["xn--bcher-kva.example", "BÜCHER。example"], ["bucher.example"]),
        ("127.0.0.1", ["2130706433", "0x7f.1", "0177.0.0.1", "[::ffff:7f00:1]", "0"], ["10.0.0.1"]),
        ("localhost:8000", ["127.0.0.1:8000", "[::1]:8000", "a.localhost:8000"], ["localhost"]),
        ("[fd00::1]:80", ["[FD00:0::1]:80"], ["[fd00::1]:81"]),
        ("10.0.0.0/8", ["10.2.3.4", "[64:ff9b::a00:1]"], ["192.168.0.1"]),
        ("packages", ["pypi.org", "static.crates.io"], ["github.com", "pypi.org:22"]),
    ],
)
def test_a_pattern_fits_every_spelling_and_no_other_host(pattern, fitting, others):
    for target in fitting:
        assert outcome(target, allow=(pattern,)) == "allow"
        assert outcome(target, allow=(pattern,), ask=(pattern,)) == "ask"
        assert outcome(target, allow=(pattern,), deny=(pattern,), everything=True) == "deny"
    for target in others:
        assert outcome(target, allow=(pattern,)) in ("new", "private")


@pytest.mark.parametrize(
    "pattern",
    ["", "https://a.com", "a.com/b", "a.*.com", "*a.com", "a.com:0", "a.com:99999", "a b", "a..b",
     "1.2.3.4.5", "*.1.2.3.4", "a.com,b.com", "u@a.com", "fe80::1%eth0", ".a.com"],
)  # fmt: skip
def test_what_is_no_host_is_refused_with_examples(pattern):
    with pytest.raises(ValueError, match=r"such as example\.com"):
        parse_pattern(pattern)


@pytest.mark.parametrize("address", NOT_OUTSIDE)
def test_what_is_not_outside_needs_a_literal(address):
    name, literal = Endpoint("a.example", 443), Endpoint(canonical(address), 443)
    broad = HostRules(allow=("*", "a.example", "packages"))
    assert broad.judge(literal).outcome == "private"
    ruling = broad.judge_address(name, canonical(address))
    assert ruling.outcome == "private"
    granted = broad._replace(allow=(*broad.allow, ruling.subject))
    assert granted.judge(literal).outcome == "allow"
    assert granted.judge_address(name, canonical(address)).outcome == "allow"


def test_a_name_may_lead_to_a_public_address_or_a_vpns_stand_in_unless_it_is_denied():
    name = Endpoint("a.example", 443)
    for address in (PUBLIC, "198.18.0.7"):
        assert HostRules().judge_address(name, address).outcome == "allow"
        assert HostRules(deny=(address,)).judge_address(name, address).outcome == "deny"


def test_the_users_own_index_may_be_private_but_is_never_a_metadata_service():
    index = Endpoint("index.corp", 443)
    rules = HostRules(indexes=(index, Endpoint("169.254.169.254", 80)))
    assert rules.judge(index) == ("new", "packages")
    assert rules.judge_address(index, "10.0.0.5").outcome == "allow"
    assert rules.judge_address(index, "169.254.169.254").outcome == "private"
    assert rules.judge(rules.indexes[1]).outcome == "private"


def test_an_index_at_localhost_is_known_by_its_address_too():
    indexes = (Endpoint("localhost", 3141),)
    assert outcome("127.0.0.1:3141", indexes=indexes) == "new"
    assert outcome("127.0.0.1:3142", indexes=indexes, allow=("packages",)) == "private"


def test_any_text_is_a_host_in_one_spelling_or_an_error():
    chance = random.Random(16)
    pieces = [*"aA0179xf.-_:[]%é。\0 @", "127", "::", "0x", "ffff"]
    for _ in range(3000):
        text = "".join(chance.choices(pieces, k=chance.randint(0, 8)))
        try:
            host = canonical(text)
        except ValueError:
            continue
        assert canonical(host) == host
        assert outcome(str(Endpoint(host, 1)), deny=(Endpoint(host, 1).grant,)) == "deny"


@pytest.mark.parametrize(
    ("framing", "body"),
    [
        (b"", b""),
        (b"Content-Length: 3\r\n", b"abc"),
        (b"Transfer-Encoding: chunked\r\n", b"3\r\nabc\r\n0\r\n\r\n"),
        (b"Content-Length: 3\r\nTransfer-Encoding: chunked\r\n", None),
        (b"Content-Length: 3\r\nContent-Length: 4\r\n", None),
        (b"Content-Length : 3\r\n", None),
        (b"A: b\rContent-Length: 3\r\n", None),
    ],
)
def test_a_body_ends_where_the_next_request_begins(framing, body):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        theirs.sendall(
            b"POST / HTTP/1.1\r\n%s\r\n%sGET / HTTP/1.1\r\n\r\n" % (framing, body or b"")
        )
        reader = Reader(ours)
        if body is None:
            with pytest.raises(ValueError, match=r"malformed|in doubt"):
                reader.body(reader.head())
        else:
            assert b"".join(reader.body(reader.head())) == body
