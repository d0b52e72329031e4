# The finance sandbox on 2 CPU cores: the default for the experiments. Steps, sizes and learning rates are the library's
# defaults. The settings below suit only the sandbox, whose tools have descriptive names and whose turns are short.
model: HuggingFaceTB/SmolLM2-135M-Instruct
reward: multiplicative
chat: {descriptions: false}
limits: {rounds: 3, turn_tokens: 64}
