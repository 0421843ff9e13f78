# The paper's Llama-3.1-8B on ScienceWorld. The counts of tasks and steps are ours.
# Needs the scienceworld extra, and Java.
model: meta-llama/Llama-3.1-8B-Instruct
methods: [traj, awm, dc, agmr]
decoding: free
env: scienceworld
env_options:
  task_types: all
  max_steps: 100
tasks: 210
train_tasks: 120
