# The paper's Llama-3.1-8B on WebShop. The counts of tasks and steps are ours.
# On the server as it comes, the goals are synthetic, over 1,000 products, and this allows 15 steps. ETO's protocol, in
# eto/webshop.yaml, has 200 human goals over all products, and 10 steps.
# Needs AgentGym's webshop server at the url below.
model: meta-llama/Llama-3.1-8B-Instruct
methods: [traj, awm, dc, agmr]
reflector: llm
refiner: llm
query: last
decoding: free
env: webshop-http
env_options:
  url: http://127.0.0.1:36001
  max_steps: 15
tasks: 500  # for products that no training goal has
train_tasks: 200
