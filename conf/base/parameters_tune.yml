# What `popbias tune` may try.
tune:
  # Each entry is one trained model, which its re-rankers share. Item-to-item models take none.
  training:
    - {mining: sam}
    - {mining: {kind: popular, alpha: 0.25}}
    - {mining: {kind: popular, alpha: 0.5}}
    - {objective: {kind: reg, weight: 0.1}}
    - {objective: {kind: ips, eta: 0.25}}
    - {objective: {kind: ips, eta: 0.5}}
    - {objective: {kind: pd, gamma: 0.1}}
    - {objective: {kind: zero_sum, weight: 0.1}}
    - {mining: sam, objective: {kind: reg, weight: 0.1}}
    - {mining: {kind: popular, alpha: 0.25}, objective: {kind: ips, eta: 0.25}}
  # [low, high] is a range.
  rerankers:
    - {kind: balance, strength: [0.0, 3.0]}
    - {kind: exposure, strength: [0.0, 1.0], beta: [0.5, 1.2], power: [0.0, 0.3]}
    - {kind: power, power: [0.0, 0.6]}
    - {kind: xquad, weight: [0.0, 1.0]}
    - {kind: xquad, weight: [0.0, 1.0], smooth: false}
    - {kind: calibrated, weight: [0.0, 1.0]}
    - {kind: compensation, alpha: [0.0, 1.5], beta: [0.0, 1.0]}
