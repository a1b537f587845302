"""Turn .proto text into descriptors, with Google's compiler.

It runs in a process of its own, because it prints its errors and may abort.
"""

import re
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from google.protobuf.descriptor_pb2 import FileDescriptorSet

from semel.core.audit import printable
from semel.core.errors import ConfigError
from semel.formats.codec import MissingExtra
from semel.formats.protobuf.built_in import Files, confluent_texts, google_files

_REFUSED = 65  # an exit status that Python does not use for failures of its own
# It enters the folder only after its imports, so that nothing there is taken for a module.
_PROGRAM = (
    "import os, sys; from grpc_tools.protoc import main; "
    f"os.chdir(sys.argv[1]); sys.exit(main(['protoc', *sys.argv[2:]]) and {_REFUSED})"
)
_TIMEOUT = 60
_MOST_ERRORS = 3
_FILE_NAME = re.compile(r"(?!\.\.?$)[^\\\x00-\x1f\ud800-\udfff]{1,255}")


def compile_texts(texts: Mapping[str, str], known: Files, beside: Path | None = None) -> Files:
    """The texts and what they import: one another, `known` and built-in files, and those in the folder `beside`."""
    for name in texts:
        if len(name) > 512 or not all(map(_FILE_NAME.fullmatch, name.split("/"))):
            raise ConfigError(f'"{printable(name)}" cannot be imported. Use a relative path with no ".." in it.')
    if find_spec("grpc_tools") is None:
        raise MissingExtra("grpcio-tools is not installed. Install semel with its extra: semel[protobuf].")
    try:
        with TemporaryDirectory(prefix="semel-proto-") as name:
            folder = Path(name)
            _lay_out(folder / "given", {**confluent_texts(), **texts})
            (folder / "known").write_bytes(
                FileDescriptorSet(file=(known | google_files()).values()).SerializeToString()
            )
            if beside:  # protoc would split a path that has a colon
                (folder / "beside").symlink_to(beside.absolute())
            paths = ["-Igiven", "-Ibeside"] if beside else ["-Igiven"]
            inputs = [f"given/{name}" for name in texts]
            _run(folder, [*paths, "--descriptor_set_in=known", "--include_imports", "-ocompiled", *inputs])
            return {each.name: each for each in FileDescriptorSet.FromString((folder / "compiled").read_bytes()).file}
    except OSError as error:
        raise _cannot_run(f"{error.strerror}. It needs a temporary folder, which TMPDIR can name") from None


def _lay_out(folder: Path, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        try:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with (folder / name).open("xb") as file:
                file.write(text.encode(errors="replace"))
        except (FileExistsError, NotADirectoryError):
            raise ConfigError(f'the import "{printable(name)}" clashes with another. Rename one.') from None


def _run(folder: Path, arguments: Sequence[str]) -> None:
    command = [sys.executable, "-P", "-c", _PROGRAM, str(folder), *arguments]
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT)
    except subprocess.TimeoutExpired:
        raise _cannot_run(f"it took more than {_TIMEOUT} s") from None
    lines = done.stderr.decode(errors="replace").splitlines()
    if done.returncode in (_REFUSED, -signal.SIGABRT, -signal.SIGSEGV):
        errors = [re.sub("^(given|beside)/", "", line) for line in lines if ": warning: " not in line]
        raise ConfigError(f"it does not compile: {printable(' '.join(errors[:_MOST_ERRORS])) or 'protoc crashed.'}")
    if done.returncode:
        raise _cannot_run(printable(lines[-1]) if lines else f"it ended with {done.returncode}")


def _cannot_run(cause: str) -> MissingExtra:
    return MissingExtra(f"the Protobuf compiler cannot run: {cause}.")
