import socket

from service.server import listen


def test_a_connection_made_before_gunicorn_starts_gets_its_replies_without_delay():
    with listen("127.0.0.1", 0) as server, socket.create_connection(server.getsockname()), server.accept()[0] as early:
        assert early.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
