# yaml-language-server: $schema=../../skills/schemas/plan.schema.json
# docs/plans.md says how to run it.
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

  # On a cool day the step before is skipped, and this one gets no price.
  - name: generate_advice
    skill: procurement_advisor
    inputs:
      city: ${inputs.city}
      weather: ${weather_data}
      price: ${price_result}
