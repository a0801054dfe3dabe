name: buy_cart
version: 1.0.0
description: Buys what is in the cart, on the phone
goal: Open the shop, open the cart and check out
input: {}
output:
  required: [total]
  properties:
    total: {type: number, description: What the order page says that it cost}
rules:
  - output.total > 0
