# The paper's Llama-3.1-8B on ALFWorld. The counts of tasks and steps are ours.
# ETO's protocol, in eto/alfworld.yaml, has the same test games, with 40 steps where this has 50.
# Needs the alfworld extra, and the games of alfworld-download.
model: meta-llama/Llama-3.1-8B-Instruct
methods: [traj, awm, dc, agmr]
reflector: llm
refiner: llm
query: last
decoding: free
env: alfworld
env_options:
  max_steps: 50
tasks: 134  # all of valid_unseen
train_tasks: 120
