name: weather_query
version: 1.2.0
description: Today's weather in a city
command: [python3, weather_query.py]
windows_command: [python, weather_query.py]
env: [WEATHER_URL]
safe_to_repeat: true
errors: [404, 503]
retry: {attempts: 3, delay: 0.2, codes: [503]}
input:
  required: [city]
  properties:
    city: {type: string}
    unit: {enum: [Celsius, Fahrenheit], default: Celsius}
output:
  required: [temperature, condition, humidity]
  properties:
    temperature: {type: number}
    condition: {type: string}
    humidity: {type: integer}
rules:
  - size(input.city) > 0 && size(input.city) < 50
  - output.humidity <= 100
