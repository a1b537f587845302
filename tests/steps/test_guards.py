"""The guards, on the real engine in memory."""

import threading
from types import SimpleNamespace

import pytest

from semel import ConfigError, Hold
from semel.testing import Simulation
from semel_processors import OnlyHigher, Similar
from semel_processors.guards.words import KeyWords, key_words
from tests.engine.rig import DAY, app_of, order, receiver, said, simulate, step

BREAD, BREAD_AGAIN = "A guide to sourdough bread", "Sourdough bread in ten steps"
VECTORS = {"north": [0, 2], "nearly north": [1, 2], "north-east": [2, 2], "nowhere": [0, 0]}


def compass(texts):
    return [VECTORS[text] for text in texts]


async def async_compass(texts):
    return compass(texts)


def guarded(guard, after, **options):
    return simulate(("guard", guard, {}), step("after", after, "unsafe"), **options)


def passing(guard, values, **options):
    """The values that get past the guard, sent in one lane."""
    after = receiver()
    with guarded(guard, after, **options) as sim:
        sim.send(*(order(number, v=value) for number, value in enumerate(values)), times=2)
        sim.run()
    return [values[number] for number in after.calls]


@pytest.mark.parametrize(
    ("values", "passed"),
    [
        ([0, -1, 2, 2, 2.0, 1, 2.5], [0, 2, 2.5]),
        (["9", "10", 9.5, "1e2"], ["9", "10", "1e2"]),
        ([2**53, 2**53 + 1], [2**53, 2**53 + 1]),
        (["2026-01-02T10:00:00Z", "2026-01-02T11:00:00+02:00", "2026-01-02 06:00-04"], ["2026-01-02T10:00:00Z"]),
        ([f"2026-01-02T10:00:00.00000000{n}Z" for n in "121"], [f"2026-01-02T10:00:00.00000000{n}Z" for n in "12"]),
        (["2026-01-02", "2026-01-01T23:00", "2026-01-02T00:00:01"], ["2026-01-02", "2026-01-02T00:00:01"]),
    ],
)
def test_only_higher_compares_numbers_and_times_exactly(values, passed):
    assert passing(OnlyHigher("v"), values) == passed


def test_only_higher_keeps_a_mark_for_each_lane_and_says_it():
    after = receiver()
    with guarded(OnlyHigher("v"), after) as sim:
        sim.send(order("a5", v=5), order("b1", "b", v=1))
        sim.run()
        sim.crash(keep_disk=False)
        sim.send(order("a3", v=3), order("b3", "b", v=3))
        sim.run()
        assert sorted(after.calls) == ["a5", "b1", "b3"]
        assert said(sim, "a3", "skipped") == "v is 3, which is not higher than 5"


def test_a_released_lower_value_does_not_lower_the_mark():
    after = receiver()
    with guarded(OnlyHigher("v", verdict="hold"), after) as sim:
        sim.send(order(5, v=5), order(3, v=3), order(4, v=4))
        sim.run()
        sim.release(3)
        sim.run()
        assert (after.calls, sim.status(4)) == ([5, 3], "held")


@pytest.mark.parametrize(
    ("value", "error"),
    [
        (None, "is missing"),
        *((value, "neither a number nor a time") for value in (True, [1], "NaN", "2026-02-30", "9" * 101)),
        ("2026-01-02T10:00Z", "is a time, and the lane's highest so far, 1, is a number"),
    ],
)
def test_only_higher_fails_what_it_cannot_compare(value, error):
    with guarded(OnlyHigher("v"), receiver()) as sim:
        sim.send(order(1, v=1), order(2, v=value))
        sim.run()
        assert error in said(sim, 2, "failed")


@pytest.mark.parametrize(
    ("guard", "values"),
    [(OnlyHigher("v"), [2, 1, 3]), (Similar("v", within="1d", verdict="skip"), [BREAD, BREAD_AGAIN, "Tulips"])],
)
def test_no_crash_changes_a_verdict(guard, values):
    after = receiver()
    with guarded(guard, after) as sim:
        events = (order(number, v=value) for number, value in enumerate(values))
        report = sim.crash_everywhere(*events, observe=lambda: after.calls, reset=after.calls.clear)
    assert report, report
    assert passing(guard, values) == [values[0], values[2]]


@pytest.mark.parametrize(("guard", "value"), [(OnlyHigher("v"), 1), (Similar("v", within="1d"), BREAD)])
def test_a_forgotten_event_is_not_stopped_by_itself(guard, value):
    after = receiver()
    with guarded(guard, after) as sim:
        sim.send(order(1, v=value))
        sim.run()
        sim.forget(1, allow_repeat=True)
        sim.send(order(1, v=value))
        sim.run()
    assert after.calls == [1, 1]


@pytest.mark.parametrize(
    ("first", "second", "alike"),
    [
        ("Closing schools", "SCHOOL closed!", True),
        ("Günstige Häuser", "Ein guenstiges Haus", True),
        ("Straßen in Ko\u0308ln", "Eine Strasse in Köln", True),
        ("What you need to know about tulips", "What you need to know about pensions", False),
        ("Warum wir nicht mehr faxen", "Warum wir nicht mehr frieren", False),
        ("Tulips", "The tulip", True),
        ("Tulips", "Tulips in Holland", False),
        ("To be or not to be", "to be or not to be", True),
        ("To be or not to be", "???", False),
    ],
)
async def test_key_words_ignore_stop_words_case_accents_and_endings(first, second, alike):
    assert bool(await KeyWords(2).closest(second, [first])) is alike


def test_a_long_title_has_five_key_words():
    title = "Old red lighthouse keepers remember the terrible winter storms"
    assert list(key_words(title).values()) == ["lighthouse", "keepers", "remember", "terrible", "winter"]


def test_similar_holds_and_names_the_closest_text_of_its_own_lane():
    with guarded(Similar("v", within="14d"), receiver()) as sim:
        sim.send(order(1, v="Baking sourdough bread"), order(2, v="Rye flour"), order(3, "b", v=BREAD))
        sim.send(order(4, v="Baking sourdough bread: rye flour"))
        sim.run()
        assert [sim.status(key) for key in (1, 2, 3, 4)] == ["completed"] * 3 + ["held"]
        reason = said(sim, 4, "held")
    assert reason.startswith('like "Baking sourdough bread" of 20')
    assert reason.endswith("(3 of 5 key words shared: baking, sourdough, bread)")


@pytest.mark.parametrize("backlog", [False, True])
def test_within_goes_by_the_records_times_and_a_skipped_text_is_not_remembered(backlog):
    after = receiver()
    with guarded(Similar("v", within="14d", verdict="skip"), after) as sim:
        for day in (0, 10, 20, 30):
            sim.send(order(day, v=BREAD))
            if not backlog:
                sim.run()
            sim.advance("10d")
        sim.run()
    assert after.calls == [0, 20]


def test_a_released_text_is_remembered():
    after = receiver()
    with guarded(Similar("v", within="14d"), after) as sim:
        sim.send(order(0, v=BREAD))
        sim.advance("10d")
        sim.send(order(10, v=BREAD_AGAIN))
        sim.run()
        sim.release(10)
        sim.advance("10d")
        sim.send(order(20, v=BREAD))
        sim.run()
        assert (after.calls, sim.status(20)) == ([0, 10], "held")
        assert BREAD_AGAIN in said(sim, 20, "held")


async def test_a_wrong_clock_does_not_empty_the_memory_and_old_texts_leave_it():
    guard, state = Similar("v", within="1d"), {}

    async def run(time, text):
        await guard.run(SimpleNamespace(time=time, key=(str(time),), value={"v": text}, state=state))

    await run(100, BREAD)
    await run(1e15, "Tulips")
    with pytest.raises(Hold, match=BREAD):
        await run(50, BREAD_AGAIN)
    await run(3 * DAY, "Roses")
    await run(4 * DAY, "Lilies")
    assert [text for *_, text in state["texts"]] == ["Tulips", "Roses", "Lilies"]


def test_a_full_memory_drops_its_oldest_texts_and_warns_once(caplog):
    texts = [f"{number} " + "\x01é" * 5000 for number in range(100, 200)]
    guard = Similar("v", within="1d", verdict="skip")
    assert passing(guard, [*texts, texts[-40], texts[0]]) == [*texts, texts[0]]
    assert caplog.text.count("drops the oldest early") == 1


@pytest.mark.parametrize("value", [None, " ", 7])
def test_similar_fails_an_event_with_no_text(value):
    with guarded(Similar("v", within="1d"), receiver()) as sim:
        sim.send(order(1, v=value))
        sim.run()
        assert 'give the step a "when"' in said(sim, 1, "failed")


@pytest.mark.parametrize("embed", [compass, async_compass, "tests.steps.test_guards:compass"])
def test_embeddings_stop_what_is_above_the_threshold(embed):
    def guard(**options):
        return Similar("v", within="1d", verdict="skip", by="embeddings", embed=embed, **options)

    assert passing(guard(), list(VECTORS)) == ["north", "north-east", "nowhere"]
    assert passing(guard(threshold=0.7), list(VECTORS)) == ["north", "nowhere"]


def test_each_text_is_embedded_once_and_off_the_loop():
    asked = []

    def embed(texts):
        asked.extend((text, threading.current_thread()) for text in texts)
        return compass(texts)

    loops = set()

    async def after(event):
        loops.add(threading.current_thread())

    with guarded(Similar("v", within="1d", by="embeddings", embed=embed), after) as sim:
        sim.send(order(1, v="north"), order(2, v="nowhere"), order(3, v="nearly north"))
        sim.run()
        assert said(sim, 3, "held").endswith("(cosine 0.894)")
    assert [text for text, _ in asked] == ["north", "nowhere", "nearly north"]
    assert loops.isdisjoint(thread for _, thread in asked)


@pytest.mark.parametrize("answer", [None, [], [0.1], [[]], [[float("nan")]], [["1"]]])
def test_a_wrong_answer_from_embed_fails_the_event(answer):
    with guarded(Similar("v", within="1d", by="embeddings", embed=lambda texts: answer), receiver()) as sim:
        sim.send(order(1, v=BREAD))
        sim.run()
        assert "one list of finite numbers for each text" in said(sim, 1, "failed")


def test_a_real_model_loads_by_name_and_finds_a_paraphrase_with_no_shared_words():
    texts = ["Why employees quit", "Why workers resign", "A short history of the violin"]
    guard = Similar("v", within="1d", verdict="skip", by="embeddings", model="Xenova/all-MiniLM-L6-v2", threshold=0.6)
    assert passing(guard, texts) == [texts[0], texts[2]]


def test_a_folder_with_no_working_model_is_named_at_the_start(tmp_path):
    def start(folder):
        passing(Similar("v", within="1d", by="embeddings", model=str(folder)), [BREAD])

    with pytest.raises(ConfigError, match="there is no folder"):
        start(tmp_path / "absent")
    with pytest.raises(ConfigError, match=r"has no onnx/model\.onnx"):
        start(tmp_path)
    (tmp_path / "onnx").mkdir()
    for name in ("onnx/model.onnx", "tokenizer.json"):
        (tmp_path / name).write_text("cut short")
    with pytest.raises(ConfigError, match="does not run"):
        start(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"threshold": 0.9}, "threshold is for embeddings"),
        ({"shared": 6}, "from 1 to 5"),
        ({"by": "embeddings", "shared": 2}, "shared is for key words"),
        ({"by": "embeddings", "threshold": 85}, "between 0 and 1"),
        ({"by": "embeddings", "model": "m", "embed": compass}, "Remove one"),
        ({"by": "embeddings", "embed": "math:absent"}, "cannot be loaded"),
        ({"within": "31d"}, "longer than the pipeline's remember"),
    ],
)
def test_a_wrong_option_is_named(options, message):
    with pytest.raises(ConfigError, match=message):
        passing(Similar("v", **{"within": "1d"} | options), [BREAD])


@pytest.mark.parametrize("guard", [OnlyHigher("v"), Similar("v", within="1d")])
def test_a_guard_is_refused_without_order_by(guard):
    with pytest.raises(ConfigError, match="Set order_by"):
        app_of(("guard", guard, {}), order_by=None)


def test_guards_are_written_in_toml(tmp_path):
    (tmp_path / "app.toml").write_text("""
        app = { name = "blog", broker = "127.0.0.1:1" }
        [pipelines.posts]
        topic = "posts"
        key = "id"
        order_by = "lane"
        remember = "30d"
        steps = [
            { name = "newer", type = "only_higher", value = "id" },
            { name = "fresh", type = "similar", text = "title", within = "14d" },
        ]
    """)
    with Simulation(tmp_path / "app.toml") as sim:
        sim.send(order(2, title=BREAD), order(1, title="Tulips"), order(3, title=BREAD_AGAIN))
        sim.run()
        assert [sim.outcomes(key)[-1] for key in (2, 1, 3)] == ["completed", "skipped", "held"]
