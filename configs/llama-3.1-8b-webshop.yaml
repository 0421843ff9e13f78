# The paper's Llama-3.1-8B on WebShop. The counts of tasks and steps are ours.
# Needs AgentGym's webshop server at the url below.
model: meta-llama/Llama-3.1-8B-Instruct
methods: [traj, awm, dc, agmr]
decoding: free
env: webshop-http
env_options:
  url: http://127.0.0.1:36001
  max_steps: 15
tasks: 500  # all of WebShop's test goals
train_tasks: 200
