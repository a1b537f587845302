"""What a replay makes of erased records that were never accepted."""

from tests.repair.rig import Shop, order


def test_a_record_that_when_had_skipped_stays_erased_once_it_is_wanted():
    with Shop("save", when="wanted") as shop:
        shop.live(order("skipped", "ann@example.com"), order("other", "bob@example.com"))
        shop.erase(lane="ann@example.com")
        shop.options["when"] = None
        shop.deploy(shop.app("save"))
        shop.replay()
        shop.run()
        assert shop.saves == ["other"]


def test_the_preview_knows_an_erased_record_that_cannot_be_read():
    with Shop("save") as shop:
        shop.live(b"not JSON from ann@example.com", b"not JSON", order("a1", "ann@example.com"))
        shop.erase(lane="ann@example.com")
        shop.run()
        foretold = shop.preview_replay().verdicts
        shop.replay()
        shop.run()
        assert (foretold["erased"], foretold["invalid"]) == (2, 1)
        assert shop.replay_outcome().verdicts == foretold
