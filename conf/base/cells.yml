# A cell is one choice of mining, model, objective and re-ranker: see docs/cells.md.
# The paper's cells were chosen on ML-1M's validation split by scripts/search_paper.py.
cells:
  pairwise_baseline:
    model: {kind: pairwise, factors: 32, epochs: 40, learning_rate: 0.42, l2: 0.017}
  pairwise_sam:
    model: {kind: pairwise}
    mining: sam
    against: [pairwise_baseline]
  pairwise_reg:
    model: {kind: pairwise}
    objective: reg
    against: [pairwise_baseline]
  pairwise_sam_reg:
    model: {kind: pairwise}
    mining: sam
    objective: reg
    against: [pairwise_baseline, pairwise_sam, pairwise_reg]
  pointwise_baseline:
    model: &pointwise {kind: pointwise}
  pointwise_sam:
    model: {kind: pointwise}
    mining: sam
    against: [pointwise_baseline]
  pointwise_reg:
    model: {kind: pointwise}
    objective: reg
    against: [pointwise_baseline]
  pointwise_sam_reg:
    model: {kind: pointwise}
    mining: sam
    objective: reg
    against: [pointwise_baseline, pointwise_sam, pointwise_reg]
  # sam and reg also weight the observed pair t. This cell does only that.
  pointwise_control:
    model: {<<: *pointwise, observed_weight: 4}
    against: [pointwise_baseline]

  # The paper's own model, treated at all three stages.
  pairwise_recent: &recent
    model: &recent_model {kind: pairwise, factors: 64, epochs: 24, learning_rate: 0.3, l2: 0.02}
    recency: {half_life: 3, floor: 0.02}
  pairwise_three_stage:
    <<: *recent
    mining: {kind: popular, alpha: 0.25}
    objective: {kind: reg, weight: 0.05, reading: score, penalty: square}
    reranker: exposure
    against: [pairwise_recent]

  # One setting for all data, chosen on five validation splits by scripts/search_combined.py.
  untreated: &untreated
    model: {kind: ease, fallback: *recent_model}
    recency: {half_life: 3, floor: 0.02}
  recommended:
    <<: *untreated
    reranker: exposure
    against: [untreated]

# The first is what `kedro run` does when no pipeline is named.
pipelines:
  sam_reg: [pairwise_sam_reg, pointwise_sam_reg]
  baseline: [pairwise_baseline, pointwise_baseline]
  sam: [pairwise_sam, pointwise_sam]
  reg: [pairwise_reg, pointwise_reg]
  paper:
    - pairwise_baseline
    - pairwise_sam
    - pairwise_reg
    - pairwise_sam_reg
    - pointwise_baseline
    - pointwise_sam
    - pointwise_reg
    - pointwise_sam_reg
  combined: [pairwise_baseline, pairwise_sam_reg, untreated, recommended]
  three_stage: [pairwise_recent, pairwise_three_stage]
  control: [pointwise_baseline, pointwise_control]
