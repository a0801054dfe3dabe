import json
import sys

request = json.load(sys.stdin.buffer)
params = request["params"]
advice = f"It is {params['weather']['temperature']} °C in {params['city']}. "
if price := params.get("price"):
    advice += f"Buy an air conditioner soon, at {price['shop']} for {price['min_price']} yuan."
else:
    advice += "There is no need for an air conditioner."
print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": {"buy": bool(price), "advice": advice}}))
