import json
import os
import sys
from typing import Any
from urllib.parse import quote
from urllib.request import urlopen


def answer(wanted: dict[str, Any]) -> dict[str, Any]:
    orders = json.load(urlopen(f"{os.environ['SHOP_URL']}/{quote(wanted['account'], safe='')}/orders"))
    if not orders:
        return {"error": {"code": 409, "message": "There is no order."}}
    newest = orders[-1]
    has_the_product = [item["product"] for item in newest["items"]] == [wanted["product"]]
    if not has_the_product or {wanted["total"], wanted.get("shown_total", wanted["total"])} != {
        newest["total"]
    }:
        return {"error": {"code": 409, "message": f"The order is {newest}, and not {wanted}."}}
    return {"result": {"number": newest["number"], "total": newest["total"]}}


request = json.load(sys.stdin.buffer)
print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer(request["params"])}))
