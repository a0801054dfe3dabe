"""Serves made-up weather and prices on 127.0.0.1. It prints its address, and runs until you stop it."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

ANSWERS = {
    "/weather/Beijing": {"temperature": 32.5, "condition": "Sunny", "humidity": 45},
    "/weather/Harbin": {"temperature": 18, "condition": "Cloudy", "humidity": 60},
    "/offers/air_conditioner": [{"shop": "Tmall", "price": 329}, {"shop": "JD", "price": 299}],
}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        answer = ANSWERS.get(unquote(urlsplit(self.path).path))
        self.send_response(200 if answer else 404)
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
print(f"WEATHER_URL=http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
