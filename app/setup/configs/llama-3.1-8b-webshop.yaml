# As qwen2.5-7b-webshop.yaml, which says what it needs and where it differs from ETO's protocol.
model: meta-llama/Llama-3.1-8B-Instruct
methods: [traj, awm, dc, agmr]
reflector: llm
refiner: llm
gate: paper
query: last
decoding: free
env: webshop-http
env_options:
  url: http://127.0.0.1:36001
  goals: 12087
  test_goals: ETO/eval_agent/data/webshop/test_indices.json
  max_steps: 10
tasks: 200
train_tasks: 200
