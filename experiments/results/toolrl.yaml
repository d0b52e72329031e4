model: HuggingFaceTB/SmolLM2-135M-Instruct
revision: null
reward: toolrl
algorithm: grpo
environment: toolrl
seed: 0
output_dir: ''
sft:
  steps: 147
  batch: 2
  learning_rate: 0.0007
  warmup: 0.05
  decay: 0.5
  weight_decay: 0.0
  max_grad_norm: 1.0
  validate_every: 0
  seed: 0
grpo:
  steps: 8
  batch: 4
  learning_rate: 7.0e-05
  warmup: 0.15
  decay: 0.5
  weight_decay: 0.0
  max_grad_norm: 1.0
  validate_every: 0
  samples: 4
  minibatches: 1
  temperature: 0.85
  clip: 0.2
  clip_high: null
  ratio: token
  advantage: grpo
  gamma: 1.0
  lam: 1.0
dpo:
  steps: 0
  batch: 8
  learning_rate: 3.0e-05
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
  rounds: 4
  turn_tokens: 192
  context_tokens: 4096
  tool_seconds: 30.0
chat:
  format: auto
  descriptions: true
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
  demonstrations: 640
  tasks: 224
  pairs: 96
  validation: 64
  test: 500
  sft_phrasings: 25
  recovery_share: 0.05
  skipped_lookup_share: 0.25
  planted_grey_share: 0.8
toolrl:
  pool: sft
  validation_share: 0.04
  thought_sentences: 1
  max_characters: 4200
evaluation:
  test: true
  untrained: true
  latency_episodes: 0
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
