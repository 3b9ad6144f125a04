# Written by benchmarks/presets.py. A candidate is tried up to a size, in rows times columns.
quick:
- {model: lda, options: auto, up_to: .inf}
- model: boosting
  options: {}
  up_to: .inf
- model: additive
  options: {l2: 6.0}
  up_to: 75000
- model: forest
  options: {}
  up_to: 75000
- model: forest
  options: {leaf_rows: 5, column_share: 0.2}
  up_to: 75000
balanced:
- {model: lda, options: auto, up_to: .inf}
- model: boosting
  options: {}
  up_to: .inf
- model: additive
  options: {l2: 6.0}
  up_to: .inf
- model: forest
  options: {}
  up_to: 500000
- model: forest
  options: {leaf_rows: 5, column_share: 0.2}
  up_to: 200000
- model: kernel
  options: {bins: 0}
  up_to: 75000
- model: additive
  options: {}
  up_to: 75000
- model: mlp
  options: {members: 1}
  up_to: 500000
- model: kernel
  options: {centers: 1000, rounds: 2}
  up_to: 75000
- model: soft_knn
  options: {steps: 200}
  up_to: 200000
- model: mlp
  options: {members: 2, width: 256, dropout: 0.2}
  up_to: 75000
- {model: naive_bayes, options: auto, up_to: .inf}
- {model: least_squares, options: auto, up_to: .inf}
- {model: fisher, options: auto, up_to: .inf}
- {model: logistic, options: auto, up_to: .inf}
- {model: qda, options: auto, up_to: 10000000.0}
- {model: knn, options: auto, up_to: 1000000.0}
thorough:
- {model: lda, options: auto, up_to: .inf}
- model: boosting
  options: {}
  up_to: .inf
- model: additive
  options: {l2: 6.0}
  up_to: .inf
- model: forest
  options: {}
  up_to: .inf
- model: forest
  options: {leaf_rows: 5, column_share: 0.2}
  up_to: .inf
- model: kernel
  options: {bins: 0}
  up_to: 75000
- model: additive
  options: {}
  up_to: 500000
- model: mlp
  options: {members: 1}
  up_to: .inf
- model: kernel
  options: {centers: 1000, rounds: 2}
  up_to: 75000
- model: soft_knn
  options: {steps: 200}
  up_to: .inf
- model: mlp
  options: {members: 2, width: 256, dropout: 0.2}
  up_to: 500000
- model: boosting
  options: {crossed: 8, column_share: 0.25, learning_rate: 0.1}
  up_to: .inf
- {model: naive_bayes, options: auto, up_to: .inf}
- {model: least_squares, options: auto, up_to: .inf}
- {model: fisher, options: auto, up_to: .inf}
- {model: logistic, options: auto, up_to: .inf}
- {model: qda, options: auto, up_to: 10000000.0}
- {model: knn, options: auto, up_to: 10000000.0}
- {model: kmeans, options: auto, up_to: 10000000.0}
- {model: perceptron, options: auto, up_to: 10000000.0}
- {model: gmm, options: auto, up_to: 10000000.0}
