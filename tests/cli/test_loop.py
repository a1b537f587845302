import pytest

STEPS = """
import asyncio

async def note(event):
    with open("loops", "a") as file:
        print(event.value["id"], type(asyncio.get_running_loop()).__module__.partition(".")[0], file=file)
"""


@pytest.mark.parametrize("loop", ["asyncio", "uvloop"])
def test_steps_run_once_on_the_loop_that_was_named(project, kafka, loop):
    project.write("steps.py", STEPS)
    project.configure(
        kafka.address, app="partitions = 1", step='type = "python"\nfunction = "steps:note"\nkind = "unsafe"'
    )
    project("send", "orders", project.write("orders.csv", "id\n1\n1\n"))
    project("run", "--until-idle", "--loop", loop)
    assert (project.directory / "loops").read_text() == f"1 {loop}\n"
