model: HuggingFaceTB/SmolLM2-135M-Instruct
revision: null
reward: multiplicative
algorithm: grpo
environment: finance
seed: 0
output_dir: ''
sft:
  steps: 256
  batch: 16
  learning_rate: 0.0012
  warmup: 0.05
  decay: 0.6
  weight_decay: 0.0
  max_grad_norm: 1.0
  validate_every: 0
  seed: 0
grpo:
  steps: 16
  batch: 8
  learning_rate: 7.0e-05
  warmup: 0.15
  decay: 0.5
  weight_decay: 0.0
  max_grad_norm: 1.0
  validate_every: 0
  samples: 8
  minibatches: 1
  temperature: 0.85
  clip: 0.2
  clip_high: null
  ratio: token
  advantage: grpo
  gamma: 1.0
  lam: 1.0
dpo:
  steps: 10
  batch: 8
  learning_rate: 4.0e-05
  warmup: 0.05
  decay: 0.5
  weight_decay: 0.0
  max_grad_norm: 1.0
  validate_every: 0
  beta: 0.1
lora:
  rank: 32
  scale: 2.0
rewards:
  penalty: 10.0
  require_thought: true
  variant: default
limits:
  rounds: 3
  turn_tokens: 64
  context_tokens: 4096
  tool_seconds: 30.0
chat:
  format: auto
  descriptions: false
  catalogue: true
data:
  train: []
  weights: []
  demonstrations: []
  cases: []
  cases_share: 0.1
  validation: ''
  validation_share: 0.1
  test: ''
  pairs: ''
  tools: ''
  mcp: []
  allow: []
  rules: ''
finance:
  seed: 0
  demonstrations: 4096
  tasks: 1024
  pairs: 288
  validation: 192
  test: 500
  sft_phrasings: 32
  recovery_share: 0.05
  skipped_lookup_share: 0.25
  planted_grey_share: 0.8
toolrl:
  pool: sft
  validation_share: 0.1
  thought_sentences: 0
  max_characters: 0
evaluation:
  test: true
  untrained: false
  latency_episodes: 5
compute:
  dtype: auto
  row_tokens: 512
  parallelism: pmap
  checkpoint_seconds: 300.0
hosts:
  count: 1
  index: null
  coordinator: null
wandb:
  project: ''
  entity: ''
