# Does a treatment fade when its model learns from its own clicks? See docs/research.md.
cells:
  plain: &plain
    model: {kind: counts, order: 0}
  fixed: {<<: *plain, reranker: {kind: power, power: 0.3}}
  chosen: {<<: *plain, reranker: auto}
