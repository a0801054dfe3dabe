"""Starts Phoenix with its gRPC port bound to the loopback address. Phoenix has no setting for that."""

import sys

from grpc.aio._server import Server
from phoenix.server.main import main

listen = Server.add_insecure_port
Server.add_insecure_port = lambda server, address: listen(server, address.replace("[::]", "127.0.0.1"))
sys.argv[1:] = ["serve"]
main()
