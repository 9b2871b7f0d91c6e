# What the model, recency and each treatment contribute: popbias run FILE --cells scripts/ablation.yml
# Each treatment is at its default strength.
cells:
  pairwise:
    model: &pairwise {kind: pairwise, factors: 64, epochs: 24, learning_rate: 0.3, l2: 0.02}
  recent: &recent
    model: *pairwise
    recency: {half_life: 3, floor: 0.02}
    against: [pairwise]
  sam: {<<: &treated {<<: *recent, against: [recent]}, mining: sam}
  popular: {<<: *treated, mining: popular}
  reg: {<<: *treated, objective: reg}
  ips: {<<: *treated, objective: ips}
  pd: {<<: *treated, objective: pd}
  zero_sum: {<<: *treated, objective: zero_sum}
  exposure: {<<: *treated, reranker: exposure}

  ease:
    model: &ease {kind: ease, l2: 700}
  ease_recent: &ease_recent
    model: *ease
    recency: {half_life: 2, floor: 0.01}
    against: [ease]
  ease_xquad_smooth: {<<: &reranked {<<: *ease_recent, against: [ease_recent]}, reranker: xquad}
  ease_xquad_binary: {<<: *reranked, reranker: {kind: xquad, smooth: false}}
  ease_calibrated: {<<: *reranked, reranker: calibrated}
  ease_compensation: {<<: *reranked, reranker: compensation}
  ease_exposure: {<<: *reranked, reranker: exposure}
