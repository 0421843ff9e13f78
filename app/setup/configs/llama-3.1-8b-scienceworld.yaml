# As qwen2.5-7b-scienceworld.yaml, which says what it needs and where it differs from ETO's protocol.
model: meta-llama/Llama-3.1-8B-Instruct
methods: [traj, awm, dc, agmr]
reflector: llm
refiner: llm
gate: paper
query: last
decoding: free
env: scienceworld
env_options:
  protocol: eto
tasks: 211
train_tasks: 120
