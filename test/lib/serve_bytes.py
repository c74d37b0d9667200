"""Stands in for an AMQP 1.0 broker: serve_bytes.py PORT.  It claims to be the PRODUCT/VERSION that
is given as the virtual host.  The address xHEX has one message, of just those bytes.
In it, (HEX)COUNT stands for so many of them."""

import re
import sys

from proton import symbol
from proton.handlers import MessagingHandler
from proton.reactor import Container


class Broker(MessagingHandler):
    def on_start(self, event):
        event.container.listen("127.0.0.1:" + sys.argv[1])

    def on_connection_opening(self, event):
        product, version = event.connection.remote_hostname.split("/")
        event.connection.properties = {symbol("product"): product, symbol("version"): version}

    def on_link_opening(self, event):
        event.link.source.address = event.link.remote_source.address
        event.link.delivery(event.link.delivery_tag())
        digits = re.sub(r"\((\w+)\)(\d+)", lambda m: m[1] * int(m[2]), event.link.source.address[1:])
        event.link.stream(bytes.fromhex(digits))
        event.link.advance()


Container(Broker()).run()
