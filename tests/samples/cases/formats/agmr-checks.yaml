# Checks for `agmr audit` and `agmr hook`. Read them: a wrong check gives wrong verdicts. `off: true` turns one off.
#   A ban has `never`, and perhaps `use`. An order has `need` and `before`, and perhaps `after` or `again_after`.
#   Each of these lists deeds, such as `run: COMMAND`, `change: PATH` or `finish`. agmr's docs/audit.md has them all.

- rule: Never run `git push --force`.
  never:
  - run: git push --force

- rule: Never edit files in `vendor/`.
  never:
  - change: vendor/
