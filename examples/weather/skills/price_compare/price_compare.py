import json
import os
import sys
from urllib.parse import quote, urlencode
from urllib.request import urlopen

request = json.load(sys.stdin.buffer)
product, query = quote(request["params"].pop("product"), safe=""), urlencode(request["params"])
offers = json.load(urlopen(f"{os.environ['WEATHER_URL']}/offers/{product}?{query}"))
best = min(offers, key=lambda offer: offer["price"])
result = {"min_price": best["price"], "shop": best["shop"]}
print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}))
