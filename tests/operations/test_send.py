import pytest

import semel
from semel.operations.send import Sender


@pytest.mark.parametrize(("when", "keyless"), [("kafka_key", None), ("!kafka_key()", 1)])
def test_only_a_call_of_kafka_key_leaves_events_without_one(tmp_path, when, keyless):
    app = semel.App("shop", broker="embedded", data_dir=tmp_path)
    pipeline = app.pipeline("orders", topic="orders", key="id", when=when, remember="1d")
    survey = Sender(app.settings, pipeline).survey([(None, b'{"id": 1, "kafka_key": "a"}', ())])
    assert (survey.first_keyless, survey.refused) == (keyless, {})
