"""Every request goes to the test's own server on loopback. Only its headers name other places."""

import pytest

from semel.core.errors import ConfigError
from semel.web.console.guard import Guard
from tests.console.shop import TOKEN

PAUSE = {"reason": "a test"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://other.example"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Content-Type": "text/plain"}, 415),
        ({"Host": "other.example", "Origin": "http://other.example"}, 421),
    ],
)
def test_a_change_from_elsewhere_is_refused(console, headers, status):
    assert console.request("/api/pause", PAUSE, headers)[0] == status
    assert console("overview")["pauses"] == []


def test_only_its_own_names_are_answered(console):
    ours, foreign = ["localhost:9", "[::1]:9", "127.0.0.1"], ["localhost.example", "x@localhost", "[", "", "192.0.2.1"]
    for path in ("/", "/api/overview"):
        statuses = {host: console.request(path, headers={"Host": host})[0] for host in ours + foreign}
        assert statuses == dict.fromkeys(ours, 200) | dict.fromkeys(foreign, 421)


def test_a_get_changes_nothing_and_every_answer_has_the_policy(console):
    for path, expected in {"/": 200, "/api/pause": 405, "/api.py": 404}.items():
        status, _, headers = console.request(path)
        assert status == expected
        assert headers["Content-Security-Policy"].startswith("default-src 'none'")


@pytest.mark.parametrize(
    "options", [{"host": "0.0.0.0"}, {"host": ""}, {"host": "::"}, {"names": ["ops.example"]}, {"token": "short"}]
)
def test_it_does_not_start_within_reach_of_others_without_a_good_token(options):
    with pytest.raises(ConfigError, match="token"):
        Guard(**options)


def test_the_token_opens_the_api_by_header_or_by_a_cookie_that_does_not_hold_it(shop):
    with shop.console(Guard("0.0.0.0", TOKEN, ["Ops.example"])) as console:
        bearer = {"Authorization": f"Bearer {TOKEN}"}
        for wrong in ({}, {"Authorization": f"Bearer {TOKEN}x"}, {"Authorization": "Bearer é"}):
            assert console.request("/api/overview", headers=wrong)[0] == 401
            assert console.request("/api/sign-in", {}, wrong)[0] == 401
        cookie = console.request("/api/sign-in", {}, bearer)[2]["Set-Cookie"]
        assert "HttpOnly" in cookie and "SameSite=Strict" in cookie and TOKEN not in cookie
        for host, status in {"ops.example": 200, "192.0.2.1:80": 200, "other.example": 421}.items():
            assert console.request("/api/overview", headers={"Cookie": cookie.split(";")[0], "Host": host})[0] == status
