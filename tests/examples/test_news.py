"""config/news.toml, run as it is."""

from aiohttp import web

from tests.support.feeds import conditional, rss
from tests.support.waiting import until
from tests.support.workers import ROOT


def article(guid, link):
    return {"guid": guid, "title": "News", "link": f"https://news.example/{link}"}


def test_each_new_article_is_announced_once_despite_copies_a_lost_reply_and_a_kill(
    kafka, name, receiver, workers, tmp_path
):
    items, messages = [article("0", "old")], []

    async def respond(request):
        if request.method == "GET":
            return conditional(request, rss(*items))
        messages.append(request.json["text"])
        return request.drop() if len(messages) == 1 else web.Response()

    def start(home):
        (tmp_path / home).mkdir()
        env = {"APP_NAME": name, "KAFKA_BROKER": kafka.address, "PARTITIONS": 1, "SESSION_TIMEOUT": "2s"}
        env |= {"FEED_URL": f"{receiver.url}/feed", "CHAT_WEBHOOK_URL": f"{receiver.url}/chat", "EVERY": "200ms"}
        return workers(ROOT / "config/news.toml", env=env, cwd=tmp_path / home)

    def outcomes():
        return [record["outcome"] for record in kafka.json(f"{name}-audit")]

    receiver.respond = respond
    first = start("first")
    until(lambda: len(receiver.requests) >= 2)
    items[:0] = [article("1", "a?utm_source=rss"), article("2", "a#comments"), article("3", "a?fbclid=1")]
    until(lambda: "in_doubt" in (seen := outcomes()) and seen.count("duplicate") >= 2)
    first.kill()

    items.insert(0, article("4", "b"))
    start("second")
    until(lambda: "completed" in (seen := outcomes()) and seen.count("duplicate") >= 5)
    assert messages == ["News https://news.example/a", "News https://news.example/b"]
