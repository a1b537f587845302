"""Replies that look like success and are not, and replies that ask for a retry."""

import math
from email.utils import formatdate

import pytest
from aiohttp import web

from tests.faults.rig import once
from tests.faults.sink import answer

ODD_IDS = {"inv#1": "inv%231", "inv#2": "inv%232", "a/b": "a%2Fb", "a?b": "a%3Fb", "a%2Fb": "a%252Fb"}


def ahead(request):
    return math.ceil(request.at) + 3


async def come_back_later(request):
    return web.Response(status=429, headers={"Retry-After": formatdate(ahead(request), usegmt=True)})


@pytest.fixture(scope="module")
def app(module_rig):
    rig, sink = module_rig, module_rig.sink

    def case(name, step, *script):
        rig.pipeline(name, step)
        rig.send_ids(name, ["x"])
        sink.script[f"/{name}/x"] = list(script)

    sign_in = answer(302, {"Location": "/signin/form"})
    case("moved", rig.put("moved"), sign_in)
    case("moved_post", rig.unsafe("moved_post"), sign_in)
    case("later", rig.put("later", attempts=1), come_back_later)
    case("past", rig.put("past", attempts=1), answer(429, {"Retry-After": formatdate(86400, usegmt=True)}))
    case("busy", rig.keyed("busy", timeout="2s"), sink.apply_and_hang, 409)
    rig.pipeline("odd")
    rig.send_ids("odd", ODD_IDS)
    rig.run()
    return rig


@pytest.mark.parametrize(("pipeline", "outcome"), [("moved", "failed"), ("moved_post", "in_doubt")])
def test_a_redirect_to_a_sign_in_page_is_no_success(app, pipeline, outcome):
    # formancehq/ledger#1990
    assert app.calls("signin") == []
    assert app.outcomes(pipeline) == {outcome: 1}
    assert "302" in app.audit(pipeline, outcome)[0]["error"]


def test_each_id_is_one_path_segment_escaped_once(app):
    # vespa-engine/pyvespa#734
    assert app.effects("odd") == once(ODD_IDS.values())


def test_retry_after_as_a_date_is_waited_for_and_spends_no_attempt(app):
    # cowrie/cowrie#40539
    refused, retry = app.calls("later")
    assert retry.at >= ahead(refused) - 0.05
    assert app.effects("later") == once("x")


def test_retry_after_in_the_past_is_retried(app):
    assert len(app.calls("past")) == 2
    assert app.outcomes("past") == {"completed": 1}


def test_a_timeout_and_then_a_409_are_retried_under_one_key(app):
    # stripe/stripe-ruby#431
    first, second, third = app.calls("busy")
    assert len({call.headers["Idempotency-Key"] for call in (first, second, third)}) == 1
    assert third.at - second.at >= 0.25
    assert app.effects("busy") == once("x")
    assert app.outcomes("busy") == {"completed": 1}
