#!/usr/bin/env python3
"""Stores each weighing once in SQLite. Needs pika.

Usage: AMQP_URL=amqp://user:password@host/%2F consumer.py GROUP DATABASE

GROUP is one without partitions from the topology file. Run it under a supervisor: if RabbitMQ or
the database fails it exits, and what it had not acknowledged comes again.
"""
import json
import os
import sqlite3
import sys
from decimal import Decimal
from urllib.parse import unquote

import pika

group, path = sys.argv[1:]
db = sqlite3.connect(path)
db.execute("""CREATE TABLE IF NOT EXISTS weighings (
    source TEXT, id TEXT, device TEXT, time TEXT, net TEXT, unit TEXT, PRIMARY KEY (source, id))""")


def weighing(key, body):
    """Gives the row for a weighing, and None for any other type."""
    event = json.loads(body, parse_float=Decimal)  # A float would turn 12.340 into 12.34.
    sender = [unquote(level) for level in key.split(".")[:2]]
    if unquote(event["source"]) != "/" + "/".join(sender):  # RabbitMQ checks only the key.
        raise ValueError("the source is not the gateway that sent it")
    if event["type"] != "WEIGHT_MEASURED":
        return None
    data = event["data"]
    fields = event["source"], event["id"], event["subject"], event["time"], Decimal(data["net"]), data.get("unit", "")
    return [str(field) for field in fields]


connection = pika.BlockingConnection(pika.URLParameters(os.environ["AMQP_URL"]))
channel = connection.channel()
channel.basic_qos(prefetch_count=32)
for delivery, _, body in channel.consume(f"weighbridge.group.{group}"):
    try:
        row = weighing(delivery.routing_key, body)
    except (ValueError, KeyError, TypeError, ArithmeticError) as error:
        print(f"dead-lettering {delivery.routing_key!r}: {error!r}", file=sys.stderr)
        channel.basic_reject(delivery.delivery_tag, requeue=False)
        continue
    if row:
        with db:  # The key makes a repeat change nothing.
            db.execute("INSERT OR IGNORE INTO weighings VALUES (?, ?, ?, ?, ?, ?)", row)
    channel.basic_ack(delivery.delivery_tag)  # Only after the commit.
