import json
import os
import sys
from urllib.parse import quote
from urllib.request import Request, urlopen

request = json.load(sys.stdin.buffer)
url = f"{os.environ['SHOP_URL']}/{quote(request['params'].pop('account'), safe='')}/cart"
put = Request(url, json.dumps(request["params"]).encode(), {"Content-Type": "application/json"}, method="PUT")
print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": json.load(urlopen(put))}))
