# A cell is one choice of mining, model, objective and re-ranker: see docs/cells.md.
# The paper's cells were chosen on ML-1M's validation split. On another log, use --search.
cells:
  pairwise_baseline:
    tuned_on: ML-1M
    model: &pairwise {kind: pairwise, factors: 64, epochs: 32, learning_rate: 0.56, l2: 0.013}
  pairwise_sam:
    tuned_on: ML-1M
    model: {kind: pairwise, factors: 64, epochs: 32, learning_rate: 0.18, l2: 0.0074}
    mining: sam
    against: [pairwise_baseline]
  pairwise_reg:
    tuned_on: ML-1M
    model: {kind: pairwise, factors: 32, epochs: 40, learning_rate: 0.073, l2: 0.0017}
    objective: {kind: reg, weight: 0.023, reading: loss, penalty: square}
    against: [pairwise_baseline]
  pairwise_sam_reg:
    tuned_on: ML-1M
    model: {kind: pairwise, factors: 32, epochs: 40, learning_rate: 0.21, l2: 0.0079}
    mining: sam
    objective: {kind: reg, weight: 0.043, reading: margin, penalty: abs}
    against: [pairwise_baseline, pairwise_sam, pairwise_reg]
  pointwise_baseline:
    tuned_on: ML-1M
    model: &pointwise
      {kind: pointwise, factors: 96, epochs: 16, learning_rate: 0.088, l2: 0.013, hidden_l2: 0.76}
  pointwise_sam:
    tuned_on: ML-1M
    model: {kind: pointwise, factors: 64, epochs: 20, learning_rate: 0.23, l2: 0.0021, hidden_l2: 1.6}
    mining: sam
    against: [pointwise_baseline]
  pointwise_reg:
    tuned_on: ML-1M
    model: {kind: pointwise, factors: 64, epochs: 4, learning_rate: 0.15, l2: 0.0042, hidden_l2: 1.4}
    objective: {kind: reg, weight: 0.26, reading: loss, penalty: square}
    against: [pointwise_baseline]
  pointwise_sam_reg:
    tuned_on: ML-1M
    model: {kind: pointwise, factors: 64, epochs: 24, learning_rate: 0.23, l2: 0.0021, hidden_l2: 1.6}
    mining: sam
    objective: {kind: reg, weight: 0.3, reading: loss, penalty: square}
    against: [pointwise_baseline, pointwise_sam, pointwise_reg]
  # sam and reg also weight the observed pair t. This cell does only that.
  pointwise_control:
    tuned_on: ML-1M
    model: {<<: *pointwise, observed_weight: 4}
    against: [pointwise_baseline]

  # The paper's own model, treated at all three stages.
  pairwise_recent: &recent
    tuned_on: ML-1M
    model: {kind: pairwise, factors: 64, epochs: 24, learning_rate: 0.3, l2: 0.02}
    recency: {half_life: 3, floor: 0.02}
  pairwise_three_stage:
    <<: *recent
    mining: {kind: popular, alpha: 0.25}
    objective: {kind: reg, weight: 0.05, reading: score, penalty: square}
    reranker: exposure
    against: [pairwise_recent]

  # The paper's question: one model, with all else equal, and each treatment from weak to strong.
  sam: &treated
    tuned_on: ML-1M
    model: *pairwise
    mining: sam
    against: [pairwise_baseline]
    sweep: {mining.share: [0, 0.1, 0.2, 0.4, 1]}
  reg:
    <<: *treated
    mining: uniform
    objective: &reg {kind: reg, weight: 0.002, reading: score, penalty: abs}
    sweep: {objective.weight: [0.002, 0.008, 0.02, 0.06]}
  sam_reg: {<<: *treated, objective: *reg}
  balance:
    <<: *treated
    mining: uniform
    reranker: balance
    sweep: &strengths {reranker.strength: [0, 0.25, 0.5, 1, 2, 4]}
  all_three:
    <<: *treated
    mining: {kind: sam, share: 0.1}
    objective: *reg
    reranker: balance
    sweep: *strengths

  # These two fit themselves to the data, on validation: the most accurate of a few models, and
  # its fairest treatment within the budget.
  untreated: &untreated
    model: {kind: auto}
    recency: {half_life: auto, floor: auto}
  recommended:
    <<: *untreated
    reranker: {kind: auto, max_ndcg_loss: 0.1}
    against: [untreated]

  # Another system's lists, from the catalog's audit_lists. A cell NAME of this kind reads audit_NAME.
  lists:
    model: {kind: external}

# The first is what `kedro run` does when no pipeline is named.
pipelines:
  sam_reg: [pairwise_baseline, pairwise_sam_reg, pointwise_baseline, pointwise_sam_reg]
  baseline: [pairwise_baseline, pointwise_baseline]
  sam: [pairwise_baseline, pairwise_sam, pointwise_baseline, pointwise_sam]
  reg: [pairwise_baseline, pairwise_reg, pointwise_baseline, pointwise_reg]
  paper:
    - pairwise_baseline
    - pairwise_sam
    - pairwise_reg
    - pairwise_sam_reg
    - pointwise_baseline
    - pointwise_sam
    - pointwise_reg
    - pointwise_sam_reg
  trade_offs: [pairwise_baseline, sam, reg, sam_reg, balance, all_three]
  combined: [pairwise_baseline, pairwise_sam_reg, untreated, recommended]
  recommended: [untreated, recommended]
  three_stage: [pairwise_recent, pairwise_three_stage]
  control: [pointwise_baseline, pointwise_control]
  audit: [lists]
