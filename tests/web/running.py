"""The commands' proxy on a port of its own, with no sandbox around its clients."""

import socket
import ssl

import httpx

from toolkeep._web.proxy import CommandProxy


class Running:
    def __init__(self, settings, hosts, bundle, sender=None):
        listener = socket.create_server(("127.0.0.1", 0))
        self.port, self.bundle, self.reports = listener.getsockname()[1], bundle, []
        self.proxy = CommandProxy(listener, settings, hosts, self.reports.append, sender)

    def client(self):
        trust = ssl.create_default_context(cafile=self.bundle)
        trust.verify_flags |= ssl.VERIFY_X509_STRICT  # as from Python 3.13
        return httpx.Client(proxy=f"http://127.0.0.1:{self.port}", verify=trust, timeout=30)

    def request(self, url, method="GET", **options):
        with self.client() as client:
            return client.request(method, url, **options)

    def send(self, text):
        client = socket.create_connection(("127.0.0.1", self.port), timeout=30)
        client.sendall(text.encode())
        return client

    def ask(self, text):
        with self.send(text) as client, client.makefile("rb") as answer:
            return answer.read().decode()
