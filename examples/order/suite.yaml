# yaml-language-server: $schema=../../docs/suite.schema.json
# The plan beside it, as a test case. Run it with --skills examples/order/skills.
suite:
  id: seeded_order
  name: An order from a seeded cart
  app_package: com.example.shop

defaults:
  config_overrides:
    device_serial: SIM0001 # whose account is seeded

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
