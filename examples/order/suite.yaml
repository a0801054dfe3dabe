# yaml-language-server: $schema=../../docs/suite.schema.json
# This suite does the same job as plan.yaml, as a test case. Run it with --skills examples/order/skills.
suite:
  id: seeded_order
  name: An order from a seeded cart
  app_package: com.example.shop

defaults:
  config_overrides:
    device_serial: SIM0001 # fill_cart below fills the cart of this phone's account

test_cases:
  - id: checkout
    title: The order that is placed is the cart that was seeded
    level: L0
    preconditions:
      - skill: fill_cart
        inputs: {account: SIM0001, product: Umbrella, quantity: 3}
        output_as: cart
    test_steps:
      - action: Open the cart
        checkpoint: The total is "¥${cart.price * cart.quantity}"
      - action: Check out
    expected_result: The page says "Order placed"
    postconditions:
      - skill: check_order
        inputs:
          account: SIM0001
          product: ${cart.product}
          total: ${cart.price * cart.quantity}
