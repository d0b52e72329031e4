# SFT and GRPO on ToolRL's public data, sized for 2 CPU cores: one epoch over all but the longest rows, keeping the
# first sentence of each thought.
model: HuggingFaceTB/SmolLM2-135M-Instruct
environment: toolrl
reward: toolrl
toolrl: {thought_sentences: 1, max_characters: 4200, validation_share: 0.04}
sft: {steps: 147, batch: 2, learning_rate: 7.0e-4}
grpo: {steps: 8, batch: 4, samples: 4}
dpo: {steps: 0}
limits: {turn_tokens: 192}
evaluation: {latency_episodes: 0}
