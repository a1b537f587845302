import pytest

from tests.support.workers import semel


class Project:
    """An app in a directory. Calling it runs a command there."""

    def __init__(self, directory, name):
        self.directory = directory
        self.name = name

    def configure(self, broker="embedded", *, app="", pipeline='key = "id"', step=None):
        step = step or f'type = "emit"\ntopic = "{self.name}-out"'
        self.write(
            "semel.toml",
            f'[app]\nname = "{self.name}"\nbroker = "{broker}"\n{app}\n'
            f'[pipelines.orders]\ntopic = "{self.name}"\nremember = "1d"\nstart = "earliest"\n{pipeline}\n'
            f'[[pipelines.orders.steps]]\nname = "first"\n{step}\n',
        )

    def write(self, file, text):
        (self.directory / file).write_text(text)
        return file

    def __call__(self, *args, code=0, **options):
        done = semel(*args, cwd=self.directory, **options)
        assert done.returncode == code, done.stderr
        return done


@pytest.fixture
def project(tmp_path, name):
    return Project(tmp_path, name)
