# yaml-language-server: $schema=../../agent/skills/schemas/plan.schema.json
# This plan fills a cart, buys it on a simulated phone and checks the order. docs/plans.md says how to run it.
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
