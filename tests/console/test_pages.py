"""The pages, in a browser."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

from playwright.sync_api import expect

from semel.log import LogError
from semel.testing import Keyed
from semel.web.console.guard import Guard
from tests.console.shop import TOKEN, Shop
from tests.operations.desk import APP, open_desk
from tests.support.waiting import until
from tests.support.workers import SEMEL

MARKUP = '<img src=x onerror="document.title=1"><script>document.title=1</script>'


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def tab_to(page, target):
    expect(target).to_be_visible()
    # Never past the page's end, where Firefox gives the keyboard to its own bars.
    back = target.evaluate("node => document.activeElement.compareDocumentPosition(node) === 2")
    for _ in range(40):
        page.keyboard.press("Shift+Tab" if back else "Tab")
        if target.evaluate("node => node === document.activeElement"):
            return
    raise AssertionError(f"Tab never reaches {target}")


def give_reason(page, reason):
    page.get_by_label("Reason").fill(reason)
    page.keyboard.press("Enter")


def test_a_decision_by_keyboard_has_its_effect_and_markup_stays_text(page, kafka, tmp_path_factory, workers):
    with open_desk(kafka, tmp_path_factory.mktemp("desk"), "blocking") as desk, ThreadPoolExecutor(1) as thread:
        desk.send("blocking", MARKUP, charge=f"reject:{MARKUP}")
        desk.start()
        command = [*SEMEL, "-A", APP, "console", "--port", "0"]
        server = workers(command=command, env=desk.env | {"SEMEL_CONSOLE_TOKEN": TOKEN})
        thread.submit(desk.reaches, "blocking", MARKUP, "failed").result()

        page.goto(until(lambda: re.search(r"is at (\S+)", server.log))[1])
        page.get_by_label("Token").fill(TOKEN)
        page.keyboard.press("Enter")
        expect(page.locator(".legend")).to_contain_text("1 failed")
        expect(page.get_by_text("Workers running")).to_be_visible()
        tab_to(page, page.get_by_role("link", name="Needs attention"))
        page.keyboard.press("Enter")
        expect(page.locator(".group .error")).to_contain_text(MARKUP)
        tab_to(page, button(page, f"Retry {MARKUP}"))
        page.keyboard.press("Enter")
        assert desk.effects("charge") == []
        page.keyboard.type(f"{MARKUP}\n")
        expect(page.get_by_role("dialog")).to_contain_text("1 applied")
        until(lambda: desk.effects("log"))
        assert desk.effects("charge") == desk.effects("mail") == [MARKUP]

        page.keyboard.press("Escape")
        expect(page.get_by_text("All clear")).to_be_visible()
        page.get_by_role("link", name="Search").click()
        page.get_by_label("Key").fill(MARKUP)
        page.keyboard.press("Enter")
        expect(page.locator(".timeline")).to_contain_text(f"{MARKUP} · by ")
        assert page.locator("main img, main script, dialog img, dialog script").count() == 0
        server.terminate()
        assert server.wait() == 0
        assert TOKEN not in server.log


def test_focus_and_ticks_outlast_a_refresh_and_a_dialog_keeps_to_its_events(page, shop, console):
    shop.order("a", "b", "c", save="hold")
    page.goto(f"{console.url}/#attention")
    page.get_by_label("Select b").check()
    shop.order("d", receipt="lose")  # its group comes first
    expect(page.locator(".group")).to_have_count(2)
    expect(page.get_by_label("Select b")).to_be_focused()
    button(page, "Discard 1 selected").click()
    give_reason(page, "a test order")
    expect(page.get_by_role("dialog")).to_contain_text("1 queued")
    button(page, "Close").click()
    shop.run()

    button(page, "Release all 2").click()
    shop.order("e", save="hold")
    expect(page.locator(".scope").last).to_have_text("all 3")
    shop.mended = True
    give_reason(page, "checked")
    expect(page.get_by_role("dialog")).to_contain_text("2 queued")
    shop.run()
    assert shop.had("receipt") == ["a", "c"]


def test_ten_thousand_events_are_drawn_a_few_at_a_time_and_can_be_filtered(page, console):
    events = [[f"order-{n}", "1.1", 0, {"choices": ["retry"]}] for n in range(10_000)]
    group = {"pipeline": "orders", "status": "failed", "step": "charge", "error": "no", "events": events}
    page.route("**/api/attention*", lambda route: route.fulfill(json={"groups": [group], "omitted": 0}))
    page.goto(f"{console.url}/#attention")
    expect(button(page, "Retry all 10,000")).to_be_visible()
    button(page, "Show more").click()
    expect(page.locator(".rows li")).to_have_count(55)
    page.get_by_label("Filter").fill("order-999")
    expect(button(page, "Retry all 11")).to_be_visible()


def test_a_phone_pauses_and_resumes_and_no_page_is_wider_than_it(page, shop, console):
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(console.url)
    button(page, "Pause orders").click()
    page.get_by_role("combobox").select_option("email")
    give_reason(page, "a wrong template")
    expect(page.locator(".pause")).to_contain_text("a wrong template")
    shop.order("a")
    shop.order("x" * 200, charge="reject")
    assert (shop.had("charge"), shop.had("receipt")) == (["a"], [])
    button(page, "Resume #email steps of orders").click()
    give_reason(page, "put right")
    expect(page.locator(".pause")).to_have_count(0)
    shop.advance("2s")
    assert shop.had("receipt") == ["a"]
    pages = {"overview": ".legend", "attention": ".rows", f"search?pipeline=orders&key={'x' * 200}": ".timeline"}
    for name, part in pages.items():
        page.goto(f"{console.url}/#{name}")
        expect(page.locator(part).first).to_be_visible()
        expect(page.get_by_role("navigation")).to_be_in_viewport()
        assert page.evaluate("() => document.documentElement.scrollWidth") <= 360


def test_a_replay_shows_its_counts_and_then_its_progress(page, shop, console):
    shop.order("a", "b")
    shop.order("c", charge="reject")
    shop.mended = True
    page.goto(f"{console.url}/#replay")
    page.get_by_label("From").fill("earliest")
    page.keyboard.press("Enter")
    expect(page.locator(".verdicts .some")).to_contain_text(["1 would resume", "2 would be dropped as duplicates"])
    expect(page.locator(".as-of")).to_contain_text("ago, if every call succeeds")
    expect(page.locator(".replay .calls tbody tr")).to_have_text(["save0000", "charge1010", "receipt1010"])

    shop.mended = False
    shop.order("d", charge="reject")
    shop.mended = True
    button(page, "Start the replay").click()
    give_reason(page, "the gateway is back")
    expect(page.locator("main .problem")).to_contain_text("has not started, because the numbers have changed")
    expect(page.locator(".verdicts .some").first).to_contain_text("2 would resume")
    button(page, "Start the replay").click()
    give_reason(page, "the gateway is back")
    expect(page.locator(".replay .badge")).to_have_text("queued")
    shop.run()
    expect(page.locator(".replay .badge")).to_have_text("finished")
    expect(page.locator(".comparison tr", has_text="charge").locator("td")).to_have_text(
        ['step "charge"', "2", "2", ""]
    )
    assert shop.had("charge") == ["a", "b", "c", "d"]


def test_a_replay_takes_a_filter_and_can_leave_failed_events(page, shop, console):
    shop.order("a", "b", charge="reject")
    page.goto(f"{console.url}/#replay")
    page.get_by_label("From").fill("earliest")
    page.get_by_label("Where").fill("id ==")
    page.keyboard.press("Enter")
    expect(page.locator("main .problem")).to_contain_text('Where: "id =="')
    page.get_by_label("Where").fill("id == 'a'")
    page.keyboard.press("Enter")
    expect(page.locator(".verdicts .some")).to_contain_text(["1 would resume"])
    page.get_by_label("Leave failed events").check()
    button(page, "Dry run").click()
    expect(page.locator(".verdicts .some")).to_contain_text(["1 would be dropped"])


def test_it_says_when_the_token_is_wrong_and_while_kafka_is_away(page, shop):
    shop.away = LogError("Kafka did not answer in time")
    with shop.console(Guard(token=TOKEN)) as console:
        page.goto(console.url)
        for token, answer in {"wrong": "That is not the token.", TOKEN: "Kafka is away."}.items():
            page.get_by_label("Token").fill(token)
            page.keyboard.press("Enter")
            expect(page.get_by_text(answer)).to_be_visible()
        shop.away = None
        expect(page.locator("#trouble")).to_be_empty()
        expect(page.get_by_text("No worker has run it yet.")).to_have_count(2)


def test_an_avro_event_and_a_tombstone_are_shown_as_text(page):
    schema = {"type": "record", "name": "Order", "fields": [{"name": "note", "type": "string"}]}
    avro = {"type": "avro", "schema": schema}
    with Shop(key="kafka_key().note", format=avro, key_format=avro, tombstones="deliver") as shop:
        shop.pause()
        shop.send(Keyed({"note": "a"}, {"note": MARKUP}), Keyed({"note": "<b>"}, None), pipeline="orders")
        shop.run()
        with shop.console() as console:
            page.goto(f"{console.url}/#search?pipeline=orders&key=a")
            expect(page.locator(".content pre")).to_have_text(['{"note":"a"}', json.dumps({"note": MARKUP}, indent=2)])
            assert page.locator("main img, main script").count() == 0
            page.get_by_label("Key").fill("<b>")
            page.keyboard.press("Enter")
            expect(page.locator(".content pre")).to_contain_text(['{"note":"<b>"}', "A tombstone"])
