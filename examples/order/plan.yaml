# yaml-language-server: $schema=../../skills/schemas/plan.schema.json
# For `harmonyrun simulate`. docs/plans.md says how to run it.
name: seed_buy_check
inputs:
  account: {type: string, default: SIM0001}

steps:
  - name: cart
    skill: fill_cart
    inputs:
      account: ${inputs.account}
      product: Coffee mug
      quantity: 2

  - name: purchase
    skill: buy_cart
    after: [cart]

  - name: order
    skill: check_order
    inputs:
      account: ${inputs.account}
      product: ${cart.product}
      total: ${cart.price * cart.quantity}
      shown_total: ${purchase.total}
