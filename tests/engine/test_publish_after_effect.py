"""What `publish` raises says nothing of what the step did before it."""

from semel.testing import Simulation
from tests.engine.rig import app_of, order, step


def mailing(sent, topic, value):
    async def email(event):
        sent.append(event.value["id"])
        await event.publish(topic, value)

    return Simulation(app_of(step("email", email, "unsafe")), topics=["sent"])


def test_a_topic_that_cannot_be_looked_up_does_not_send_the_email_again():
    sent = []
    with mailing(sent, "missing", b"{}") as sim:
        sim.send(order("o1"))
        sim.run()
        assert (len(sent), sim.status("o1")) == (1, "in_doubt")


def test_a_record_that_is_too_large_does_not_let_a_copy_send_the_email_again():
    sent = []
    with mailing(sent, "sent", b"x" * (2 << 20)) as sim:
        for _ in range(3):
            sim.send(order("o1"))
            sim.run()
    assert sent == ["o1"]
