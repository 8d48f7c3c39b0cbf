"""The example phone on a network that drops requests and replies."""

import httpx

from examples.phone import Phone


class Network(httpx.WSGITransport):
    """`fate` says what becomes of each request: `arrives`, `request lost`, `reply lost` or `busy`."""

    def __init__(self, app):
        super().__init__(app)
        self.fate = lambda: "arrives"

    def handle_request(self, request):
        if (fate := self.fate()) == "request lost":
            raise httpx.ConnectError(fate)
        if fate == "busy":
            return httpx.Response(503)
        reply = super().handle_request(request)
        if fate == "reply lost":
            reply.close()
            raise httpx.ReadTimeout(fate)
        return reply

    def client(self, token):
        return httpx.Client(
            base_url="http://stepcue.test", transport=self, headers={"Authorization": f"Bearer {token}"}
        )

    def phone(self, token, id, folder, **options):
        return Phone(self.client(token), id, folder / f"{id}.json", **options)
