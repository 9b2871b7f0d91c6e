# Debiasing methods on a balanced test. docs/research.md has the command and the results.
# All but BC and macr_tuned train as MACR's authors do. A search takes only the epoch and the method's own setting.
_model: &model
  {kind: pairwise, optimiser: adam, start: glorot, learning_rate: 0.001, batch_size: 1024, l2: 1.0e-5}
_mining: &mining {kind: uniform, users: uniform, negatives: 1, rounds: 200}
_fixed: &fixed {model: {factors: 64, learning_rate: 0.001, l2: 1.0e-5}}
_search: &search {trials: 1, max_epochs: 360, ranges: *fixed}
_sam: &sam {<<: *mining, kind: sam, negatives: 2}
_treated: &treated {model: *model, mining: *mining, search: *search, against: [plain]}

cells:
  plain: {model: *model, mining: *mining, search: *search}
  sam: {<<: *treated, model: &paired {<<: *model, batch_size: 2048}, mining: *sam}
  sam_reg:
    <<: *treated
    model: *paired
    mining: *sam
    objective: reg
    search:
      <<: *search
      ranges: {<<: *fixed, objective: {weight: 0.05, reading: score, penalty: abs}}
  ips:
    <<: *treated
    objective: ips
    search: {<<: *search, trials: 2, ranges: {<<: *fixed, objective: {eta: [0.4, 1.0]}}}
  pd: {<<: *treated, objective: pd, search: {<<: *search, trials: 2}}
  macr:
    <<: *treated
    objective: {kind: macr, gates: batch}
    search: &macr {<<: *search, trials: 4, ranges: {<<: *fixed, objective: {alpha: 0.001, c: [5.0, 40.0]}}}
  # The best of sixteen settings on validation, under a split.per_item of 2 or 3. Its epoch is searched.
  macr_tuned:
    <<: *treated
    objective: macr
    search:
      trials: 1
      max_epochs: 120
      ranges: {model: {factors: 64, learning_rate: 0.004, l2: 0.001}, objective: {alpha: 1.0, c: 2}}
  macr_own_gates: {<<: *treated, objective: macr, search: {<<: *macr, trials: 2}}
  bc:
    model: {<<: *model, batch_size: 131072}
    mining: {kind: uniform, negatives: 128, rounds: 2}
    objective: {kind: bc, bias_epochs: 2, ranking: dot}
    search:
      trials: 1
      max_epochs: 12  # each takes fifty times as long as the others', so its steps are larger
      ranges: {model: {factors: 64, learning_rate: 0.01, l2: 1.0e-5}, objective: {temperature: 0.07}}
    against: [plain]
  untreated: &untreated {model: auto, recency: {half_life: auto, floor: auto}}
  recommended: {<<: *untreated, reranker: auto, against: [untreated, plain]}
