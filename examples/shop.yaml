# yaml-language-server: $schema=../docs/suite.schema.json
# This suite tests the simulator's shop app. `harmonyrun demo` runs it. To run it yourself, see docs/suites.md.
suite:
  id: shop
  name: Shop smoke test 商城冒烟测试
  app_package: com.example.shop
  reset: clear_data

test_cases:
  - id: sign_in
    title: A customer can sign in
    level: L0
    test_steps:
      - Sign in as bob with password ${secret:SHOP_PASSWORD}
    expected_result: The account page shows "bob"
    verify:
      - { type: toast_shown, text_contains: Welcome back }

  - id: search
    title: 搜索能找到商品
    level: L0
    test_steps:
      - 搜索手表
    expected_result: 结果里有“手表”

  - id: add_to_cart
    title: 商品可以加入购物车
    level: L1
    test_steps:
      - action: 把咖啡杯加入购物车
      - action: 打开购物车
        checkpoint: 购物车里显示“咖啡杯”
    expected_result: 合计为“¥49”
    postconditions: 购物车为空

  - id: checkout
    title: An order can be placed
    level: L0
    preconditions: The coffee mug is in the cart
    test_steps:
      - action: Open the cart
        checkpoint: The cart shows "Coffee mug"
      - action: Check out
    expected_result: The page says "Order placed"
    verify:
      - { type: page_path, equals: pages/Order }

  - id: unfolded
    title: The cart opens on an unfolded phone
    level: L2
    requires: { foldable: true }
    config_overrides: { fold_display: expanded }
    test_steps: Open the cart
    expected_result: The page shows "Cart"
