# yaml-language-server: $schema=../../agent/skills/schemas/plan.schema.json
# This plan uses the weather to advise whether to buy an air conditioner. docs/plans.md says how to run it.
name: weather_to_purchase
inputs:
  city: {type: string, default: Beijing}

steps:
  - name: query_weather
    skill: weather_query@1.2.0
    inputs:
      city: ${inputs.city}
    output_as: weather_data

  - name: compare_price
    skill: price_compare
    when: weather_data.temperature > 30
    inputs:
      product: air_conditioner
      max_temp: ${weather_data.temperature}
    output_as: price_result

  # On a cool day, compare_price is skipped, so this step runs without a price.
  - name: generate_advice
    skill: procurement_advisor
    inputs:
      city: ${inputs.city}
      weather: ${weather_data}
      price: ${price_result}
