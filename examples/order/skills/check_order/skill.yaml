name: check_order
version: 1.0.0
description: Fails unless the account's newest order is of this product and total
command: [python3, check_order.py]
windows_command: [python, check_order.py]
env: [SHOP_URL]
safe_to_repeat: true
errors: [409]
input:
  required: [account, product, total]
  properties:
    account: {type: string}
    product: {type: string}
    total: {type: number}
    shown_total: {type: number, description: What the phone showed}
output:
  required: [number, total]
  properties:
    number: {type: integer}
    total: {type: number}
