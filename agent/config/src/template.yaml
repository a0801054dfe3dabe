# HarmonyRun's settings. Every key is optional, and the values shown are the defaults.
# `harmonyrun doctor` checks this file, your phone and your model.

llm_profiles:
  # The model that drives the phone. It must take tools. One that takes no images gets only the screen's text.
  # Put its key in a file named .env beside this one, as in ANTHROPIC_API_KEY=...
  fast_agent:
    provider: Anthropic   # or OpenAI, OpenAILike, DeepSeek, OpenRouter, Gemini, Ollama
    model: claude-sonnet-5-5
    # base_url:           # another address for that provider's protocol; your key is sent there

  # Qwen at DashScope, with its key in ANTHROPIC_API_KEY:
  # fast_agent:
  #   provider: Anthropic
  #   model: qwen3.7-plus
  #   base_url: https://dashscope.aliyuncs.com/apps/anthropic

  # The other roles use the same model unless they have a profile of their own:
  # manager, executor, app_opener, picture_check, structured_output, summarizer, hypium and planner.

agent:
  # max_steps: 15           # model turns for a goal, or for a phase of a case
  # reasoning: false        # true: a manager plans and an executor acts
  # perception_mode: both   # a11y (text), screenshot, or both
  # prompt_language: en     # or zh

device:
  # serial:                 # the first connected phone

logging:
  # save_trajectory: step   # none records nothing
  # trajectory_path: trajectories
  # screen_recording: false

team:
  # url:                    # such as s3://qa-runs/shop, or a shared folder
  # push: false             # true pushes each suite run there

otlp:
  # endpoint:               # such as http://localhost:4318; each step is then sent there as it ends
