"""Where a Protobuf schema comes from: a registry's text or descriptor, a file, a descriptor set or a class."""

import itertools
import tempfile
from base64 import b64encode
from decimal import Decimal

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

from semel.core.errors import ConfigError
from semel.formats.codec import MissingExtra, Reference
from semel.formats.options import format_of
from semel.formats.protobuf.codec import Protobuf
from tests.support.protobuf import PROTOS, an_order, descriptor_set, field, generated

PROTO3 = 'syntax = "proto3";\n'
FILES = {file.name: file for file in FileDescriptorSet.FromString(descriptor_set()).file}


def as_text(name):
    return (PROTOS / name).read_text()


def as_descriptor(name):
    file = FileDescriptorProto()
    file.CopyFrom(FILES[name])
    file.name = "default"  # as Java's client names each
    return b64encode(file.SerializeToString()).decode()


@pytest.mark.parametrize("forms", list(itertools.product([as_text, as_descriptor], repeat=3)))
def test_a_schema_and_each_reference_may_be_text_or_a_descriptor(forms):
    names = ["shop/currency.proto", "shop/money.proto", "order.proto"]
    *references, root = (Reference(name, form(name)) for name, form in zip(names, forms, strict=True))
    order, value = an_order()
    assert Protobuf.from_registry(root.text, references).read(order.SerializeToString()) == value


def test_indexes_count_a_maps_entry_only_where_the_schema_spells_it_out():
    imports = [Reference(name, as_descriptor(name)) for name in ("shop/currency.proto", "shop/money.proto")]
    text, descriptor = (Protobuf.from_registry(form("order.proto"), imports) for form in (as_text, as_descriptor))
    assert (text.message("Order.Line").indexes, descriptor.message("shop.Order.Line").indexes) == ((0, 0), (0, 1))
    assert text.message((2, 1)) is text.message("OrderKey").message((2, 1))
    with pytest.raises(ConfigError, match=r"no message at the indexes \[0, 0\]"):
        descriptor.message((0, 0))


def test_text_in_the_manner_of_confluents_tools_compiles():
    text = """
        syntax = "proto3";
        package io.confluent.connect;
        import "confluent/type/decimal.proto";

        message Row {
          repeated TagsEntry tags = 1;  // not "option map_entry = true;"
          .confluent.type.Decimal total = 2 [(confluent.field_meta) = { params: [{ key: "scale", value: "2" }] }];

          message TagsEntry {
            option map_entry = true;
            optional string key = 1;
            optional int32 value = 2;
          }
          message Inner { option (confluent.message_meta).doc = "(confluent.field_meta)"; }
        }
    """
    codec = Protobuf.from_registry(text, [])
    data = field(1, field(1, b"a") + field(2, 1)) + field(2, field(1, b"\x7b") + field(2, 3) + field(3, 2))
    assert codec.read(data) == {"tags": {"a": 1}, "total": Decimal("1.23")}
    assert codec.write(codec.read(data)) == data
    assert codec.message("Row.Inner").indexes == (0, 1)


def test_an_edition_says_which_fields_have_presence():
    text = """
        edition = "2023";
        message M {
          int32 a = 1;
          int32 b = 2 [features.field_presence = IMPLICIT];
          M c = 3 [features.message_encoding = DELIMITED];
        }
    """
    unset = {"a": None, "b": 0, "c": None}
    assert Protobuf.from_registry(text, []).read(b"\x1b\x1c\x10\0") == unset | {"c": unset}


def test_two_schemas_may_give_one_name_other_fields():
    own = "package google.protobuf; message Timestamp { string %s = 1; }"
    first, second = (Protobuf.from_registry(PROTO3 + own % name, []) for name in "ab")
    assert (first.read(field(1, b"x")), second.read(field(1, b"x"))) == ({"a": "x"}, {"b": "x"})


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (PROTO3 + "message M { strin a = 1; }", r'does not compile: schema.proto:2:13: "strin" is not defined'),
        (PROTO3 + 'import "gone.proto"; message M {}', "gone.proto: File not found"),
        (PROTO3 + "enum E { A = 0; }", "it has no message"),
        ("", "it has no message"),
        ("{}", "does not compile"),
        ("message M {" * 10_000, "does not compile"),
        (as_descriptor("order.proto"), "shop/currency.proto: File not found"),
    ],
    ids=range(7),
)
def test_a_wrong_schema_is_a_config_error_and_nothing_is_printed(capfd, text, problem):
    with pytest.raises(ConfigError, match=problem) as caught:
        Protobuf.from_registry(text, [])
    assert type(caught.value) is ConfigError
    assert capfd.readouterr() == ("", "")


def test_a_descriptor_that_would_crash_the_library_is_refused():
    file = FileDescriptorProto.FromString(FILES["legacy.proto"].SerializeToString())
    file.message_type[0].nested_type[1].field[1].number = 9  # a map's value
    with pytest.raises(ConfigError, match="does not compile"):
        Protobuf.from_registry(b64encode(file.SerializeToString()).decode(), [])


@pytest.mark.parametrize(
    ("label", "fields"),
    [
        ("repeated", "string key = 1; int32 value = 9;"),
        ("repeated", "M key = 1; int32 value = 2;"),
        ("repeated", "string key = 1; repeated int32 value = 2;"),
        ("repeated", ""),
        ("", "string key = 1; int32 value = 2;"),
    ],
)
def test_a_map_that_is_spelt_out_wrongly_is_refused(label, fields):
    text = f"{PROTO3} message M {{ {label} E tags = 1; message E {{ option map_entry = true; {fields} }} }}"
    with pytest.raises(ConfigError, match=r"is no map|not a valid schema"):
        Protobuf.from_registry(text, [])


def test_an_imports_name_reaches_nothing_outside_the_temporary_folder(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    (outside := tmp_path / "outside.proto").write_text(original := PROTO3 + "message Outside {}")
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    monkeypatch.chdir(tmp_path)
    for name in "../../../outside.proto", str(outside), "a/../../../../outside.proto", "a\0", "a\\b", "", "a" * 300:
        with pytest.raises(ConfigError, match="cannot be imported"):
            Protobuf.from_registry(PROTO3 + "message M {}", [Reference(name, PROTO3)])
    for name in "../../../outside.proto", outside, "outside.proto":
        with pytest.raises(ConfigError, match="does not compile"):
            Protobuf.from_registry(f'{PROTO3} import "{name}"; message M {{ Outside a = 1; }}', [])
    with pytest.raises(ConfigError, match="clashes with another"):
        Protobuf.from_registry(PROTO3, [Reference("a", PROTO3), Reference("a/b", PROTO3)])
    assert outside.read_text() == original
    assert sorted(tmp_path.rglob("*")) == [outside, scratch]


def test_an_import_may_have_any_other_name():
    names = ["schema.proto", "--version", "@a", "a:b=c d.proto", "é"]
    references = [Reference(name, f"{PROTO3} message M{n} {{}}") for n, name in enumerate(names)]
    text = PROTO3 + "".join(f'import "{name}";' for name in names) + "message M { M0 a = 1; M4 b = 2; }"
    assert Protobuf.from_registry(text, references).read(field(1, b"")) == {"a": {}, "b": None}


def test_a_compiler_that_cannot_run_is_no_fault_of_the_schema(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    with pytest.raises(MissingExtra, match="It needs a temporary folder"):
        Protobuf.from_registry(PROTO3 + "message M {}", [])


def test_options_name_a_file_a_descriptor_set_or_a_class(tmp_path):
    (compiled := tmp_path / "all.binpb").write_bytes(descriptor_set())
    order, value = an_order()
    for options in (
        {"schema": str(PROTOS / "order.proto")},
        {"schema": compiled},
        {"schema": compiled, "message": "shop.Order"},
        {"class": generated("shop.Order")},
    ):
        format = format_of({"type": "protobuf", **options}, "value")
        assert format.read(order.SerializeToString()) == value
        assert format.writer("out").write(value) == order.SerializeToString()
    assert Protobuf.from_options(schema=compiled, message="Leaf").read(b"") == {"camelCase": "", "at": None}
    point = Protobuf.from_options(**{"class": "google.type.latlng_pb2:LatLng"})
    assert point.read(b"") == {"latitude": 0, "longitude": 0}


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"message": "Order"}, "set either schema"),
        ({"shema": "a.proto"}, 'no option "shema". Did you mean "schema"'),
        ({"schema": 1}, "schema: it should be"),
        ({"schema": "gone.proto"}, "schema: gone.proto cannot be read: No such file"),
        ({"schema": __file__}, "is no descriptor set"),
        ({"schema": PROTOS / "order.proto", "message": "Ordre"}, 'no message "Ordre". Choose from: shop.Order'),
        ({"schema": PROTOS / "shop/money.proto"}, "shop/currency.proto: File not found"),
        ({"class": "gone:Order"}, 'class: "gone:Order" cannot be imported'),
        ({"class": dict}, "class: it should be a class that protoc generated"),
        ({"class": "a:B", "message": "B"}, "message: the class says"),
    ],
)
def test_wrong_options_name_the_fix(options, problem):
    with pytest.raises(ConfigError, match=problem):
        Protobuf.from_options(**options)
