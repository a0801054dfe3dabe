name: procurement_advisor
version: 1.0.0
description: Whether to buy an air conditioner
command: [python3, procurement_advisor.py]
windows_command: [python, procurement_advisor.py]
safe_to_repeat: true
input:
  required: [city, weather]
  properties:
    city: {type: string}
    weather:
      type: object
      required: [temperature]
      properties:
        temperature: {type: number}
    price:
      type: object
      required: [min_price, shop]
output:
  required: [buy, advice]
  properties:
    buy: {type: boolean}
    advice: {type: string}
rules:
  - output.buy == has(input.price)
