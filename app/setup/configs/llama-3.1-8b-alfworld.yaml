# As qwen2.5-7b-alfworld.yaml, which says what it needs and where it differs from ETO's protocol.
model: meta-llama/Llama-3.1-8B-Instruct
methods: [traj, awm, dc, agmr]
reflector: llm
refiner: llm
gate: paper
query: last
decoding: free
env: alfworld
env_options:
  max_steps: 40
tasks: 134
train_tasks: 120
