"""Events through confluent-kafka's own serialisers, in two versions of a schema for each format.

The second version puts a field before the others, and takes it from a schema that it refers to.
"""

import json

from confluent_kafka.schema_registry import Schema, SchemaReference
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

FORMATS = ("avro", "protobuf", "json")
_FIELDS = ("id", "text", "label")


def serialiser(registry, kind, version, topic="in", **options):
    """Return a function from an event to a record's value, which may add to a list of headers."""
    serialise = {"avro": _avro, "protobuf": _protobuf, "json": _json}[kind](
        registry.client(), version, options
    )
    return lambda event, headers=None: serialise(
        event, SerializationContext(topic, MessageField.VALUE, headers)
    )


def avro(registry, schema, value, field=MessageField.VALUE, references=()):
    from confluent_kafka.schema_registry.avro import AvroSerializer

    serialise = AvroSerializer(registry.client(), Schema(json.dumps(schema), "AVRO", list(references)))
    return serialise(value, SerializationContext("in", field))


def record_schema(name, /, **types):
    return {"type": "record", "name": name, "fields": [{"name": k, "type": v} for k, v in types.items()]}


def reference(client, name, schema, kind="AVRO", references=()):
    client.register_schema(name, Schema(json.dumps(schema), kind, list(references)))
    return SchemaReference(name, name, 1)


def message_class(*files, name):
    """Each file is a descriptor in text form."""
    pool = descriptor_pool.DescriptorPool()
    for text in files:
        file = text_format.Parse(f'syntax: "proto3" {text}', descriptor_pb2.FileDescriptorProto())
        for needed in file.dependency:
            if needed.startswith("google/"):
                pool.AddSerializedFile(descriptor_pool.Default().FindFileByName(needed).serialized_pb)
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def field(name, number, kind="STRING", more=""):
    kind = f'type_name: "{kind}"' if "." in kind else f"type: TYPE_{kind}"
    return f'field {{ name: "{name}" number: {number} {kind} {more} }} '


def _avro(client, version, options):
    from confluent_kafka.schema_registry.avro import AvroSerializer

    types, references = dict.fromkeys(_FIELDS, ("null", "string")), []
    if version == 2:
        references = [reference(client, "shop.Customer", record_schema("shop.Customer", tier="string"))]
        types = {"customer": ["null", "shop.Customer"]} | types
    schema = Schema(json.dumps(record_schema("shop.Ticket", **types)), "AVRO", references)
    return AvroSerializer(client, schema, conf=options)


def _protobuf(client, version, options):
    from confluent_kafka.schema_registry.protobuf import ProtobufSerializer

    fields = "".join(field(name, n) for n, name in enumerate(_FIELDS, 1))
    head = 'name: "ticket.proto" package: "shop"'
    if version == 1:
        ticket = message_class(f'{head} message_type {{ name: "Ticket" {fields} }}', name="shop.Ticket")
    else:  # It is no longer the first message of its file, nor at the top.
        inner = f'name: "Ticket" {field("customer", 4, ".shop.Customer")} {fields}'
        ticket = message_class(
            f'name: "customer.proto" package: "shop" message_type {{ name: "Customer" {field("tier", 1)} }}',
            f'{head} dependency: "customer.proto" message_type {{ name: "Other" }} '
            f'message_type {{ name: "Desk" nested_type {{ {inner} }} }}',
            name="shop.Desk.Ticket",
        )
    serialise = ProtobufSerializer(ticket, client, options)
    return lambda event, context: serialise(ticket(**event), context)


def _json(client, version, options):
    from confluent_kafka.schema_registry.json_schema import JSONSerializer

    properties, references = {name: {"type": "string"} for name in _FIELDS}, []
    if version == 2:
        references = [reference(client, "customer.json", {"type": "object"}, "JSON")]
        properties["customer"] = {"$ref": "customer.json"}
    text = json.dumps({"title": "Ticket", "type": "object", "properties": properties})
    return JSONSerializer(Schema(text, "JSON", references), client, conf=options)
