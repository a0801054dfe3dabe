"""One JSON-RPC request a line comes in, and one reply a line goes out. Print anything else to stderr."""

import json
import sys
from typing import Any


def answer(params: dict[str, Any]) -> dict[str, Any]:
    if params["who"] == "nobody":
        return {"error": {"code": 404, "message": "There is nobody to greet."}}
    return {"result": {"greeting": f"Hello, {params['who']}"}}


for line in sys.stdin.buffer:
    request = json.loads(line)
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer(request["params"])}), flush=True)
