"""What an agent did in a turn: the commands that it ran, the files that it touched and the tools that it called."""
