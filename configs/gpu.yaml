# The finance sandbox in full, with LoRA on Qwen2.5-1.5B, for one GPU. These settings have not been run or tuned on one.
model: Qwen/Qwen2.5-1.5B-Instruct
reward: multiplicative
sft: {steps: 262, batch: 16, learning_rate: 2.0e-4}
grpo: {steps: 125, batch: 32, temperature: 1.0, validate_every: 25}
dpo: {steps: 127, batch: 16, learning_rate: 5.0e-6}
finance: {demonstrations: 4200, tasks: 4000, pairs: 2038, validation: 200}
chat: {descriptions: true}
limits: {rounds: 4, turn_tokens: 192}
evaluation: {latency_episodes: 72}
