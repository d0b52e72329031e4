environment: shop.py:Shop
data:
  train: [planned_tasks.jsonl, tasks.jsonl]
  validation: validation.jsonl
  test: test.jsonl
  rules: rules.yaml
output_dir: runs/shop_rl
grpo: {steps: 20, batch: 10, samples: 4, adaptive: true, advantage: dr_grpo}
