"""Sends AMQP 1.0 messages: send_messages.py URL ADDRESS, with a JSON object on each line of
the input.  That has a "body", and may have an "id" and "as": "bytes", "uuid" or "map"."""

import json
import sys
import uuid

from proton import Message
from proton.utils import BlockingConnection

connection = BlockingConnection(sys.argv[1], allowed_mechs="PLAIN", timeout=60)
sender = connection.create_sender(sys.argv[2])
deliveries = []
for line in sys.stdin:
    fields = json.loads(line)
    message = Message(id=fields.get("id"), body=fields["body"], durable=True)
    if fields.get("as") == "bytes":
        message.body, message.inferred = fields["body"].encode(), True
    elif fields.get("as") == "uuid":
        message.id = uuid.UUID(int=fields["id"])
    elif fields.get("as") == "map":
        message.body = {"text": fields["body"]}
    deliveries.append(sender.link.send(message))
connection.wait(lambda: all(delivery.settled for delivery in deliveries))
connection.close()
