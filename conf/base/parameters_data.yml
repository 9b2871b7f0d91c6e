# docs/data.md lists every reading option.
data:
  path: null  # a log of interactions; with neither path nor name, the bundled sample
  name: null  # ml-1m, ml-100k or ml-latest-small, downloaded once
  test: null  # a test file of your own; path is then the training file
  items: null  # ids and titles, for the report
  min_rating: null
  k_core: 1

split:
  by: null  # user or global. Unless set, a test is cut by user.
  test_share: 0.2
  score_on: test  # validation, to choose settings; nothing, to train on all the data
  seed: 0  # orders equal times

# Head and mid end at these shares of the training interactions.
groups:
  head: 0.5
  mid: 0.75
