# The finance sandbox in under 2 hours on a CPU. SFT sees every training phrasing four times, and DPO is long enough to
# remove the planted hints. See docs/long_recipe.md.
model: HuggingFaceTB/SmolLM2-135M-Instruct
reward: multiplicative
chat: {descriptions: false}
limits: {rounds: 3, turn_tokens: 64}
finance: {demonstrations: 4096, sft_phrasings: 32, tasks: 1024, pairs: 288, validation: 192}
sft: {steps: 256, batch: 16, learning_rate: 1.2e-3, decay: 0.6}
dpo: {steps: 10, learning_rate: 4.0e-5}
evaluation: {untrained: false}
