import base64
import decimal
import json
import random
import ssl
import subprocess
import uuid

import numpy as np
import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext

from stream_cls.batch import Records
from stream_cls.decode import Decoder, RegistryDown
from stream_cls.errors import SettingsError, StreamError
from tests.decode.decoding import plain, settings_with
from tests.decode.registry import Registry
from tests.decode.serialisers import FORMATS, avro, field, message_class, record_schema, reference, serialiser

DOCUMENT = {"id": "a", "text": "Où est mon colis ?\n", "label": "delivery"}
READ = {"kind": "document"} | DOCUMENT


@pytest.fixture
def registry():
    with Registry() as running:
        yield running


def decoder_for(server, **sections):
    own = {"input": {"format": "registry"}, "registry": {"url": server.url}}
    return Decoder(settings_with(**sections | {name: own[name] | sections.get(name, {}) for name in own}))


def from_topic(values, keys=None, headers=None):
    size = len(values)
    return Records("in/0", values, np.arange(size), keys, np.zeros(size, np.int64), 0, headers)


def everything(registry, value):
    """Return all that a record holds beside its text."""
    events, letters = decoder_for(registry, prediction={"keep_fields": ["*"]}).decode(from_topic([value]))
    assert letters == []
    return {k: v for k, v in json.loads(f"{{{events.kept.text(0)}}}").items() if k != "text"}


@pytest.mark.parametrize("kind", FORMATS)
def test_each_record_is_read_by_its_own_schema_which_is_fetched_once(registry, kind):
    old, new = (serialiser(registry, kind, version) for version in (1, 2))
    late = {"id": "a", "label": "billing"}
    values = [old(DOCUMENT), new(DOCUMENT | {"customer": {"tier": "gold"}}), old(late), None]
    values.append(json.dumps(DOCUMENT).encode())  # From before the topic had schemas.
    decoder = decoder_for(registry, features={"fields": ["customer.tier"]})
    decoder.fetch_schemas(from_topic(values))
    with registry.failing():
        events, letters = decoder.decode(from_topic(values))
    none, gold = {"further": [""]}, {"further": ["gold"]}
    assert plain(events) == [READ | none, READ | gold, {"kind": "label"} | late | none, READ | none]
    assert letters == []


@pytest.mark.parametrize("kind", FORMATS)
def test_a_schemas_id_may_be_in_a_header(registry, kind):
    serialise = serialiser(registry, kind, 2, **{"schema.id.serializer": header_schema_id_serializer})
    value = serialise(DOCUMENT, headers := [])
    assert value == serialiser(registry, kind, 2)(DOCUMENT)[-len(value) :] and headers
    events, letters = decoder_for(registry).decode(from_topic([value], headers=[headers]))
    assert (plain(events), letters) == ([READ], [])
    if kind != "json":
        _, [letter] = Decoder(settings_with()).decode(from_topic([value], headers=[headers]))
        assert 'input.format = "registry"' in letter.detail
        assert (letter.record.value, letter.record.headers) == (value, dict(headers))


@pytest.mark.parametrize("kind", FORMATS)
def test_a_framed_record_that_is_read_as_json_names_the_setting(registry, kind):
    value = serialiser(registry, kind, 1)(DOCUMENT)
    _, [letter] = Decoder(settings_with()).decode(from_topic([value]))
    assert 'input.format = "registry"' in letter.detail and letter.record.value == value


@pytest.mark.parametrize(
    "failure",
    [(503, ""), (500, '{"error_code": 50001}'), (429, ""), (404, "no route"), (200, "<p>Hi"), (0, "")],
)
def test_a_registry_that_fails_costs_no_record(registry, failure):
    records, decoder = from_topic([serialiser(registry, "avro", 2)(DOCUMENT)]), decoder_for(registry)
    with registry.failing(*failure), pytest.raises(RegistryDown, match=registry.url):
        decoder.decode(records)
    assert plain(decoder.decode(records)[0]) == [READ]


def test_a_second_address_stands_in_for_one_that_is_down(registry):
    with Registry() as stopped:
        pass
    records = from_topic([serialiser(registry, "avro", 1)(DOCUMENT)])
    with pytest.raises(RegistryDown):
        decoder_for(stopped).decode(records)
    decoder = decoder_for(registry, registry={"url": f"{stopped.url}, {registry.url}"})
    assert plain(decoder.decode(records)[0]) == [READ]


def test_what_no_schema_explains_is_a_dead_letter_with_its_bytes(registry):
    good = serialiser(registry, "avro", 1)(DOCUMENT)
    registry.schemas.append({"schema": "{"})
    registry.schemas.append({"schema": json.dumps({"type": "array", "items": record_schema("Nothing")})})
    registry.schemas.append({"schema": '"string"', "ruleSet": {"domainRules": [{"type": "ENCRYPT"}]}})
    bad = [
        good[:-2],
        good + b"\0",
        *(b"\0" + id_.to_bytes(4) + b"\xfe" * 8 + b"\1\n" for id_ in (2, 3, 4, 9, 9)),
    ]
    registry.requests.clear()
    events, letters = decoder_for(registry).decode(from_topic([*bad, good]))
    assert plain(events) == [READ] and len(registry.requests) == 5
    assert [letter.reason for letter in letters] == ["invalid_record"] * 2 + ["unknown_schema"] * 5
    assert [letter.record.value for letter in letters] == bad
    assert "hold nothing" in letters[3].detail and "encrypt" in letters[4].detail


def test_bytes_that_look_like_a_guid_are_no_outage_of_a_registry_that_knows_none(registry):
    _, [letter] = decoder_for(registry).decode(from_topic([b"\1" + b"junk" * 5]))
    assert letter.reason == "unknown_schema"


@pytest.mark.parametrize("kind", FORMATS)
def test_a_damaged_record_spoils_no_other(registry, kind):
    good, rng = serialiser(registry, kind, 2)(DOCUMENT | {"customer": {"tier": "gold"}}), random.Random(0)
    values = []
    for _ in range(300):
        at = rng.randrange(5, len(good))
        values += [good[:at] + rng.randbytes(rng.randrange(9)) + good[at + rng.randrange(9) :], good]
    events, letters = decoder_for(registry).decode(from_topic(values))
    read = dict(zip(events.records.tolist(), plain(events), strict=True))
    assert all(read[i] == READ for i in range(1, len(values), 2)) and len(letters) > 100


def test_an_invalid_event_is_shown_as_json(registry):
    value = serialiser(registry, "avro", 1)({"id": "a"})
    _, [letter] = decoder_for(registry).decode(from_topic([value]))
    assert json.loads(letter.payload) == {"id": "a", "text": None, "label": None}
    assert (letter.reason, letter.record.value) == ("invalid_event", value)


def test_avro_types(registry):
    types = {
        "text": "string",
        "far": {"type": "long", "logicalType": "timestamp-micros"},
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 30, "scale": 2},
        "raw": "bytes",
        "gap": "double",
        "mood": {"type": "enum", "name": "Mood", "symbols": ["calm", "angry"]},
        "tags": {"type": "map", "values": {"type": "array", "items": ["null", "int"]}},
    }
    same = {"far": 2**63 - 1, "mood": "angry", "tags": {"a": [1, None]}}
    others = {"text": "x", "price": decimal.Decimal("-12.50"), "raw": b"\xff", "gap": float("nan")}
    value = avro(registry, record_schema("T", **types), same | others)
    assert everything(registry, value) == same | {"price": -12.5, "raw": "/w==", "gap": None}


def test_an_avro_topic_of_several_kinds_of_event_that_share_a_type(registry):
    client = registry.client()
    who = reference(client, "a.Who", record_schema("a.Who", name="string"))
    kinds = [
        reference(client, name, record_schema(name, who="a.Who", id="string", **own), references=[who])
        for name, own in {"a.Opened": {"text": "string"}, "a.Tagged": {"label": "string"}}.items()
    ]
    registry.schemas.append(
        {"schema": '["a.Opened", "a.Tagged"]', "references": [k.to_dict() for k in kinds]}
    )
    values = [b"\0\0\0\0\4" + branch + b"\2w\2a\2x" for branch in (b"\0", b"\2")]
    assert plain(decoder_for(registry).decode(from_topic(values))[0]) == [
        {"kind": "document", "id": "a", "text": "x"},
        {"kind": "label", "id": "a", "label": "x"},
    ]


def test_avro_that_is_nested_without_end_is_too_large(registry):
    schema = record_schema("Reply", to=["null", "Reply"], text="string")
    good = avro(registry, schema, {"to": {"to": None, "text": "a"}, "text": "b"})
    events, [letter] = decoder_for(registry).decode(from_topic([good[:5] + b"\2" * 400_000, good]))
    assert (plain(events), letter.reason) == ([{"kind": "document", "text": "b"}], "too_large")


def test_protobuf_types(registry):
    files = "".join(f'dependency: "google/protobuf/{n}.proto" ' for n in ("any", "timestamp", "wrappers"))
    entry = f'name: "TagsEntry" options {{ map_entry: true }} {field("key", 1)} {field("value", 2, "INT64")}'
    fields = [
        field("text", 1),
        field("sent_at", 2, ".google.protobuf.Timestamp"),
        field("rank", 3, ".google.protobuf.Int32Value"),
        field("extra", 4, ".google.protobuf.Any"),
        field("mood", 5, ".T.Mood", "label: LABEL_REPEATED"),
        field("tags", 6, ".T.TagsEntry", "label: LABEL_REPEATED"),
        field("weight", 7, "DOUBLE"),
    ]
    mood = 'name: "Mood" value { name: "CALM" number: 0 } value { name: "ANGRY" number: 1 }'
    body = f'name: "T" {"".join(fields)} enum_type {{ {mood} }} nested_type {{ {entry} }}'
    kind = message_class(f'name: "t.proto" {files} message_type {{ {body} }}', name="T")
    message = kind(text="x", sent_at={"seconds": 60}, rank={}, mood=[1, 0, 7], tags={"a": 2**60})
    message.extra.type_url = "example/Unknown"
    value = ProtobufSerializer(kind, registry.client())(
        message, SerializationContext("in", MessageField.VALUE)
    )
    assert everything(registry, value) == {
        "sent_at": "1970-01-01T00:01:00Z",
        "rank": 0,
        "extra": {"type_url": "example/Unknown"},
        "mood": ["ANGRY", "CALM", 7],
        "tags": {"a": 2**60},
    }


def test_ids_from_framed_keys(registry):
    value, key = serialiser(registry, "avro", 1)({"text": "x"}), MessageField.KEY
    keys = [
        avro(registry, {"type": "string"}, "a", key),
        avro(registry, {"type": "long"}, 7, key),
        b"b",
        (65).to_bytes(8),
    ]
    events, _ = decoder_for(registry, input={"id_from_key": True}).decode(from_topic([value] * 4, keys))
    assert [event["id"] for event in plain(events)] == ["a", "7", "b", "\0" * 7 + "A"]
    keys = [avro(registry, record_schema("Key", id="long"), {"id": 7}, key)]
    decoder = decoder_for(registry, input={"key_field": "id", "tombstones": "retract"})
    assert plain(decoder.decode(from_topic([None], keys))[0]) == [{"kind": "retraction", "id": "7"}]


@pytest.mark.parametrize("scheme", ["Basic", "Bearer"])
def test_credentials(registry, scheme, tmp_path):
    records, secret = from_topic([serialiser(registry, "avro", 1)(DOCUMENT)]), tmp_path / "secret"
    own = {"username": "me", "password_from": f"file:{secret}"}
    registry.authorization = f"Basic {base64.b64encode(b'me:dummy:1').decode()}"
    if scheme == "Bearer":
        own, registry.authorization = {"token_from": f"file:{secret}"}, "Bearer dummy:1"
    secret.write_text("dummy:2\n")
    with pytest.raises(StreamError, match="refuses access") as raised:
        decoder_for(registry, registry=own).decode(records)
    assert not isinstance(raised.value, RegistryDown) and "dummy" not in str(raised.value)
    secret.write_text("dummy:1\n")
    assert plain(decoder_for(registry, registry=own).decode(records)[0]) == [READ]


def test_mutual_tls(tmp_path):
    pem = tmp_path / "both.pem"
    command = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True)
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=pem)
    tls.load_cert_chain(pem)
    tls.verify_mode = ssl.CERT_REQUIRED
    records = from_topic([b"\1" + uuid.UUID(int=1).bytes + json.dumps(DOCUMENT).encode()])
    with Registry(tls=tls) as registry:
        registry.schemas.append({"schema": "{}", "schemaType": "JSON"})
        with pytest.raises(StreamError, match=r"not trusted.*registry\.ca_file"):
            decoder_for(registry).decode(records)
        with pytest.raises(RegistryDown):
            decoder_for(registry, registry={"ca_file": str(pem)}).decode(records)
        decoder = decoder_for(registry, registry={"ca_file": str(pem), "certificate_file": str(pem)})
        assert plain(decoder.decode(records)[0]) == [READ]
        with pytest.raises(SettingsError, match="certificates"):
            decoder_for(registry, registry={"ca_file": str(tmp_path / "none")}).decode(records)
