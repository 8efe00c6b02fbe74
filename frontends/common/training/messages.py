"""Protobuf message classes from a table, for file formats that are small enough to spell out."""

from collections.abc import Mapping
from typing import Any


def message_class(root: str, layout: Mapping[str, Mapping[int, str]]) -> Any:
    """Each field is "name type", with a "*" after a type that repeats."""
    # Imported here, so that a script without such files does not wait for protobuf.
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

    field = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name=f"{root}.proto")
    for name, fields in layout.items():
        message = file.message_type.add(name=name)
        for number, text in fields.items():
            label, kind, *options = text.replace("*", " *").split()
            added = message.field.add(name=label, number=number)
            added.label = field.LABEL_REPEATED if "*" in options else field.LABEL_OPTIONAL
            if kind in layout:
                added.type_name = kind
            else:
                added.type = getattr(field, f"TYPE_{kind.upper()}")
            if "packed" in options:
                added.options.packed = True
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(root))
