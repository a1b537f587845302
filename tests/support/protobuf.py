"""Classes for the schemas in tests/formats/protos, made by protoc and the protobuf library with no help from semel."""

import subprocess
import sys
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from confluent_kafka.schema_registry.confluent.type import decimal_pb2
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass
from google.type import date_pb2

PROTOS = Path(__file__).parents[1] / "formats" / "protos"


@cache
def descriptor_set():
    with TemporaryDirectory() as folder:
        confluent, compiled = Path(folder, "confluent"), Path(folder, "compiled")
        decimal = FileDescriptorProto.FromString(decimal_pb2.DESCRIPTOR.serialized_pb)
        confluent.write_bytes(FileDescriptorSet(file=[decimal]).SerializeToString())
        options = [f"-I{PROTOS}", f"-I{Path(date_pb2.__file__).parents[2]}", f"--descriptor_set_in={confluent}"]
        options += ["--include_imports", f"-o{compiled}", "kinds.proto", "legacy.proto", "order.proto"]
        subprocess.run([sys.executable, "-m", "grpc_tools.protoc", *options], check=True)
        return compiled.read_bytes()


@cache
def _pool():
    pool = DescriptorPool()
    for file in FileDescriptorSet.FromString(descriptor_set()).file:
        pool.Add(file)
    return pool


def generated(name):
    return GetMessageClass(_pool().FindMessageTypeByName(name))


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + varint(number >> 7)


def field(number, value):
    """One field on the wire: a varint, or bytes with their length."""
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def an_order():
    """A `shop.Order`, and the value that it stands for."""
    fields = {"id": "o1", "counts": {"a": 2**60}, "lines": [{"sku": "b", "quantity": 2}], "shown_in": "USD"}
    total = Decimal("12345678901234567890.10")
    amount = {"value": int(total * 100).to_bytes(9, signed=True), "precision": 22, "scale": 2}
    message = generated("shop.Order")(**fields, total={"amount": amount}, at={"seconds": 86_400, "nanos": 1000})
    at = datetime(1970, 1, 2, microsecond=1, tzinfo=UTC)
    return message, {**fields, "total": {"amount": total, "currency": "EUR"}, "at": at}
