name: NAME
version: 0.1.0
description: Greets someone
command: [python3, main.py]
windows_command: [python, main.py]
keep_alive: true
env: []               # the program gets no other variable
timeout: 30
safe_to_repeat: true  # false if it makes or changes something
input:
  required: [who]
  properties:
    who: {type: string}
output:
  required: [greeting]
  properties:
    greeting: {type: string}
rules:
  - size(input.who) > 0
  - output.greeting.contains(input.who)
