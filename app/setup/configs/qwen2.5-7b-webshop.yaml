# ETO's protocol on WebShop: 200 human goals, and 10 steps. Ours differs:
# - The prompt is ours, with a retrieved memory in place of ETO's fixed example, and no weights are trained.
# - Memory is built on 200 other goals, from the agent's own successes. They may share products with the test goals.
# - Pages do not repeat the instruction, and a click on no button is refused.
# - A success is the whole reward. ETO's success rate counts any purchase.
# Needs ETO's eval_agent/data/webshop/test_indices.json, and AgentGym's webshop server at the url below, changed to load
# all products with human_goals=True. The numbers mean ETO's goals only if the server has them in ETO's order.
model: Qwen/Qwen2.5-7B-Instruct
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
