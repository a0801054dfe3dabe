name: NAME
version: 0.1.0
description: Searches the shop on the phone
goal: Open the shop, and search for ${input.product}
safe_to_repeat: true  # false if it makes or changes something
input:
  required: [product]
  properties:
    product: {type: string}
output:
  required: [price]
  properties:
    price: {type: number, description: The first result's price}
rules:
  - output.price > 0
