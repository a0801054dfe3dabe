name: fill_cart
version: 1.0.0
description: Replaces an account's cart, through the shop's server
command: [python3, fill_cart.py]
windows_command: [python, fill_cart.py]
env: [SHOP_URL]
safe_to_repeat: true
input:
  required: [account, product]
  properties:
    account: {type: string}
    product: {type: string, description: A part of its name}
    quantity: {type: integer, minimum: 1, default: 1}
output:
  required: [product, price, quantity]
  properties:
    product: {type: string}
    price: {type: number}
    quantity: {type: integer}
rules:
  - output.quantity == input.quantity
