# All three stages on the real model in a few minutes. It shows that everything runs, and learns little.
model: HuggingFaceTB/SmolLM2-135M-Instruct
reward: multiplicative
sft: {steps: 4, batch: 4}
grpo: {steps: 2, batch: 2, samples: 4}
dpo: {steps: 2, batch: 2}
finance: {demonstrations: 16, tasks: 4, pairs: 4, validation: 0, test: 12}
limits: {rounds: 2, turn_tokens: 32}
chat: {descriptions: false}
evaluation: {latency_episodes: 2}
compute: {row_tokens: 256}
