# The paper's Llama-3.1-8B on ScienceWorld. The counts of tasks and steps are ours.
# This draws from all 30 task types, allows 100 steps, and counts the last score. ETO's protocol, in
# eto/scienceworld.yaml, has 211 fixed variations of 24 types, allows 10 to 120 steps, and counts the best score.
# Needs the scienceworld extra, and Java.
model: meta-llama/Llama-3.1-8B-Instruct
methods: [traj, awm, dc, agmr]
reflector: llm
refiner: llm
query: last
decoding: free
env: scienceworld
env_options:
  task_types: all
  max_steps: 100
tasks: 210
train_tasks: 120
