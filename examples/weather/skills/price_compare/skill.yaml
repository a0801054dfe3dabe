name: price_compare
version: 1.0.0
description: The lowest price of a product, and its shop
command: [python3, price_compare.py]
windows_command: [python, price_compare.py]
env: [WEATHER_URL]
safe_to_repeat: true
input:
  required: [product]
  properties:
    product: {type: string}
    max_temp: {type: number, description: The heat that it must cope with}
output:
  required: [min_price, shop]
  properties:
    min_price: {type: number}
    shop: {type: string}
rules:
  - output.min_price > 0
