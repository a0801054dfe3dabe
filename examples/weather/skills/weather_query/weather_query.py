import json
import os
import sys
from urllib.error import HTTPError, URLError
from urllib.parse import quote
from urllib.request import urlopen

request = json.load(sys.stdin.buffer)
city, unit = request["params"]["city"], request["params"]["unit"]
try:
    weather = json.load(urlopen(f"{os.environ['WEATHER_URL']}/weather/{quote(city, safe='')}"))
    if unit == "Fahrenheit":
        weather["temperature"] = weather["temperature"] * 1.8 + 32
    reply = {"result": weather}
except HTTPError as error:
    reply = {"error": {"code": error.code, "message": f"There is no weather for {city}."}}
except URLError as error:
    reply = {"error": {"code": 503, "message": f"The service is away: {error.reason}"}}
print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}))
