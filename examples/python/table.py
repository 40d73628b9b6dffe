"""Fold the topic of a keyed table, and print its rows as JSON lines.

Usage: table.py BROKERS REGISTRY TOPIC
"""

import json
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from fastavro.read import LOGICAL_READERS

Row = dict[str, Any]


def read_to_end(brokers: str, topic: str) -> Iterator[Message]:
    """Yield the committed records that a topic holds now."""
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": "table.py",
            "isolation.level": "read_committed",
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "enable.partition.eof": True,
        }
    )
    try:
        metadata = consumer.list_topics(timeout=30).topics.get(topic)
        if metadata is None:
            sys.exit(f"there is no topic {topic}")
        unread = set(metadata.partitions)
        consumer.assign([TopicPartition(topic, partition) for partition in unread])
        while unread:
            if (message := consumer.poll(1)) is None:
                continue
            if (error := message.error()) is None:
                yield message
            elif error.code() == KafkaError._PARTITION_EOF:
                unread.discard(message.partition())
            else:
                raise KafkaException(error)
    finally:
        consumer.close()


def fold(messages: Iterator[Message], decode: Callable[[bytes | None], Any]) -> list[Row]:
    """Keep the last row of each key."""
    rows: dict[bytes | None, Row] = {}
    for message in messages:
        envelope = decode(message.value())
        if envelope is None or envelope["after"] is None:  # a tombstone or a delete
            rows.pop(message.key(), None)
            continue
        row, exact = envelope["after"], envelope["exact"] or {}
        rows[message.key()] = {name: exact.get(name, value) for name, value in row.items()}
    return list(rows.values())


def or_number(read: Callable[..., object]) -> Callable[..., object]:
    """Leave a time as its number where Python's years, 1 to 9999, cannot hold it."""

    def tolerant(number: int, *schemas: object) -> object:
        try:
            return read(number, *schemas)
        except (OverflowError, ValueError):
            return number

    return tolerant


def printable(value: object) -> object:
    """Turn into text what JSON has no form for."""
    match value:
        case list():
            return [printable(element) for element in value]
        case bytes():
            return "\\x" + value.hex()
        case float() if not math.isfinite(value):
            return str(value)
        case _:
            return value


def main(brokers: str, registry: str, topic: str) -> None:
    """Print the table."""
    for name in ("int-date", "long-timestamp-micros", "long-local-timestamp-micros"):
        LOGICAL_READERS[name] = or_number(LOGICAL_READERS[name])
    decode = AvroDeserializer(SchemaRegistryClient({"url": registry}))
    for row in fold(read_to_end(brokers, topic), decode):
        print(json.dumps({name: printable(value) for name, value in row.items()}, default=str))


if __name__ == "__main__":
    match sys.argv:
        case [_, brokers, registry, topic]:
            main(brokers, registry, topic)
        case _:
            sys.exit(__doc__)
