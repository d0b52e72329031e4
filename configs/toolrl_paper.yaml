# ToolRL's recipe: GRPO from a cold start on Qwen2.5-1.5B, with the full training file, which is downloaded.
# It needs a GPU, and has not been run.
model: Qwen/Qwen2.5-1.5B-Instruct
environment: toolrl
reward: toolrl
toolrl: {pool: full, validation_share: 0.02}
lora: {rank: 0}
sft: {steps: 0, batch: 32, learning_rate: 1.0e-5}
grpo:
  adaptive: false
  steps: 105
  batch: 512
  samples: 4
  minibatches: 4
  learning_rate: 1.0e-6
  warmup: 0
  decay: 0
  clip: 0.2
  temperature: 1.0
  validate_every: 15
dpo: {steps: 0}
limits: {turn_tokens: 1024, context_tokens: 3072, stop_repeats: false}
