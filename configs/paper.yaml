# ToolRLA's size, on the finance sandbox: Qwen3-14B, 4,200 trajectories, 8 rollouts a task and 2,038 pairs. Every weight
# is trained, on 8 devices of 80 GB (docs/scaling.md). Steps and rates are this project's guesses, and have not been run.
model: Qwen/Qwen3-14B
lora: {rank: 0}
reward: multiplicative
sft: {steps: 132, batch: 64, learning_rate: 1.0e-5}
grpo: {steps: 125, batch: 64, samples: 8, adaptive: false, learning_rate: 1.0e-6, temperature: 1.0, validate_every: 25}
dpo: {steps: 64, batch: 32, learning_rate: 5.0e-7}
finance: {demonstrations: 4200, tasks: 4000, pairs: 2038, validation: 200}
chat: {descriptions: true}
limits: {rounds: 4, turn_tokens: 256, stop_repeats: false}
evaluation: {latency_episodes: 72}
compute: {parallelism: fsdp}
