import asyncio
import threading
from contextlib import asynccontextmanager
from unittest.mock import patch

import pytest
from aiohttp import web

from semel.core.errors import ConfigError
from semel.core.notices import Digest
from semel.core.notify import Notify
from semel.log import LogError, TopicPartition
from semel.notify import courier
from semel.notify.notifier import Notifier
from semel.testing import log as memory
from tests.support.waiting import until
from tests.web.memory import send, virtual, working

NOTIFY = Notify.of("http://127.0.0.1/never-called")


class Chat:
    def __init__(self):
        self.posts, self.tries, self.down = [], [], False

    async def __call__(self, notify, digest):
        self.tries.append(digest.key)
        if self.down:
            raise courier.Undelivered("answered 503")
        self.posts.append(digest)
        await asyncio.sleep(0.5)

    @property
    def counts(self):
        return [digest.count for digest in self.posts]


@asynccontextmanager
async def notifying(log, chat, **options):
    async with working(log, notify=NOTIFY, **options) as parts:
        parts.notifier = Notifier(parts.host, NOTIFY, list(parts.worker.runners.values()), chat)
        parts.beside(parts.notifier.serve())
        yield parts


def digest_of(**fields):
    digest = Digest("shop")
    digest.add("0", {"pipeline": "p", "key": ["1"], "outcome": "held", "step": "act"} | fields)
    return digest


@virtual
async def test_a_failure_is_posted_once_and_a_flood_as_one_summary(log):
    chat = Chat()
    async with notifying(log, chat):
        send(log, 0)
        send(log, -1, do="work")
        await asyncio.sleep(5)
        assert [digest.text for digest in chat.posts] == ["app: Event `0` of `p` failed at step `act`: `no`"]
        for second in range(10):
            send(log, *range(1 + 100 * second, 101 + 100 * second))
            await asyncio.sleep(1)
        await asyncio.sleep(60)
    async with notifying(log, chat):
        await asyncio.sleep(60)
    assert chat.counts == [1, 1000]
    assert chat.posts[1].text.splitlines()[:2] == ["app: 1,000 notices.", "1,000 failed in `p` at step `act`."]
    assert len(chat.posts[1].fields["notices"]) == 5


@virtual
async def test_a_receiver_that_is_down_loses_nothing_and_stops_nothing(log):
    chat = Chat()
    chat.down = True
    async with notifying(log, chat) as parts:
        send(log, 1)
        await asyncio.sleep(10)
        send(log, 2, 3)
        send(log, 4, do="work")
        await asyncio.sleep(60)
        assert parts.worker.runners["p"].outcomes["completed"] == 1
        assert parts.notifier.failures == len(chat.tries) > 3 and len(set(chat.tries)) == 1
        chat.down = False
        await asyncio.sleep(100)
    assert chat.counts == [1, 2]


@virtual
async def test_a_commit_that_fails_after_the_post_does_not_repeat_it(log):
    chat = Chat()
    async with notifying(log, chat):
        send(log, 1)
        while not chat.posts:
            await asyncio.sleep(0.1)
        with patch.object(memory._Writer, "commit", side_effect=LogError("Kafka is away")):
            await asyncio.sleep(5)
        await asyncio.sleep(60)
    async with notifying(log, chat):
        await asyncio.sleep(10)
    assert chat.counts == [1]


@virtual
async def test_a_worker_that_missed_its_replacement_does_not_post_too(log):
    chat = Chat()
    async with notifying(log, chat) as parts:
        await asyncio.sleep(3)
        parts.beside(Notifier(parts.host, NOTIFY, list(parts.worker.runners.values()), chat).serve())
        send(log, 1)
        await asyncio.sleep(60)
    assert chat.counts == [1]


@virtual
async def test_each_silence_is_told_once_across_restarts(log):
    chat = Chat()
    async with notifying(log, chat, expect_every="1m"):
        for number in range(4):
            await asyncio.sleep(40)
            send(log, number, do="work")
        await asyncio.sleep(40)
    assert not chat.posts
    for seconds, told in ((40, 1), (100, 1)):  # the first is too short a run to see a whole minute for itself
        async with notifying(log, chat, expect_every="1m"):
            await asyncio.sleep(seconds)
        assert len(chat.posts) == told
    async with notifying(log, chat, expect_every="1m"):
        send(log, 9, do="work")
        await asyncio.sleep(200)
    assert [digest.text for digest in chat.posts] == ["app: `p` is silent: `no record for 1m`"] * 2
    assert len(set(chat.tries)) == 2


@virtual
async def test_a_topic_that_never_gets_a_record_falls_silent(log):
    chat = Chat()
    async with notifying(log, chat, expect_every="1m"):
        await asyncio.sleep(55)
        assert not chat.posts
        await asyncio.sleep(100)
    assert chat.counts == [1]


@virtual
async def test_a_record_that_is_no_notice_is_passed_over(log):
    chat = Chat()
    async with notifying(log, chat):
        log.write(
            {TopicPartition("app-notices", 0): [(None, value, ()) for value in (None, b"\xff", b"[]", b'{"key":1}')]}
        )
        send(log, 1)
        await asyncio.sleep(10)
    assert chat.counts == [1]


def test_event_text_cannot_mention_link_or_format():
    key = "`<!channel> @here\n<http://example.org|a&b>"
    digest = digest_of(key=[key], reason="x" * 1000)
    assert digest.text == (
        "shop: Event `'&lt;!channel&gt; @\u200bhere &lt;http://example.org|a&amp;b&gt;` of `p` is held at step `act`: "
        f"`{'x' * 200}...`"
    )
    assert digest.fields["notices"][0]["key"] == [key]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ("chat.example/hunter22", "url: it should start with"),
        ("https://chat.example:port/hunter22", "url: it should start with"),
        ({"headers": {}}, "url is missing"),
        ({"url": "https://chat.example/hunter22", "header": {}}, 'Did you mean "headers"'),
        ({"url": "https://chat.example/", "headers": {"X-Token": "hunter22\n"}}, "one line of ASCII"),
        ({"url": "https://chat.example/", "headers": {"Idempotency-Key": "hunter22"}}, "semel sets"),
        ({"url": "https://chat.example/", "every": "often"}, "every"),
    ],
)
def test_a_wrong_option_is_named_without_its_secret(option, cause):
    with pytest.raises(ConfigError, match=f"^notify: .*{cause}") as caught:
        Notify.of(option)
    assert "hunter22" not in str(caught.value)


async def test_a_post_carries_the_headers_and_its_errors_hide_the_url(receiver):
    notify = Notify.of({"url": f"{receiver.url}/hunter22", "headers": {"X-Token": "sesame"}, "text_only": True})
    digest = digest_of()
    await courier.post(notify, digest)
    [request] = receiver.requests
    assert request.json == {"text": digest.text}
    assert (request.headers["X-Token"], request.headers["Content-Type"]) == ("sesame", "application/json")

    async def busy(request):
        return web.Response(status=429, headers={"Retry-After": "7"})

    receiver.respond = busy
    with pytest.raises(courier.Undelivered, match="answered 429") as caught:
        await courier.post(notify, digest)
    assert caught.value.after == 7

    async def busy_until(request):
        dates = {"Date": "Fri, 25 Dec 2026 10:00:00 GMT", "Retry-After": "Fri, 25 Dec 2026 10:05:00 GMT"}
        return web.Response(status=503, headers=dates)

    receiver.respond = busy_until
    with pytest.raises(courier.Undelivered, match="answered 503") as caught:
        await courier.post(notify, digest)
    assert caught.value.after == 300
    receiver.stop()
    with pytest.raises(courier.Undelivered, match=r"^The `notify` receiver cannot be reached \(Connection refused\)"):
        await courier.post(notify, digest)


def test_a_kill_after_the_post_repeats_it_with_its_key_and_a_deploy_does_not(start, kafka, name, receiver):
    answer = threading.Event()

    async def slowly(request):
        while not answer.is_set():
            await asyncio.sleep(0.02)
        return web.Response()

    receiver.respond, url = slowly, f"{receiver.url}/hunter22"
    kafka.produce(kafka.create(f"{name}-events", 1), [{"id": 1, "do": "reject"}])
    killed = start(NOTIFY=url)
    until(lambda: receiver.requests)
    killed.kill()
    assert 'Pipeline "events" takes its events over HTTP, but this worker has no port' in killed.log

    stopped = start(NOTIFY=url)
    until(lambda: len(receiver.requests) == 2)
    stopped.terminate()
    until(lambda: "Stopping" in stopped.log)
    answer.set()
    assert stopped.wait() == 0

    kafka.produce(f"{name}-events", [{"id": 2, "do": "hold"}])
    assert start("--until-idle", NOTIFY=url).wait() == 0
    first, again, other = receiver.requests
    assert first.body == again.body
    assert first.headers["Idempotency-Key"] == again.headers["Idempotency-Key"] != other.headers["Idempotency-Key"]
    assert other.json["counts"] == [{"pipeline": "events", "outcome": "held", "step": "act", "count": 1}]
