# Written by benchmarks/presets.py. `PresetEntry` in presets.py says what a line means.
- model: lda
  options: auto
  role: shown
  seconds: [[0.029, 0, 0, 0, 0, 0], [0.00014, 0, 0, 1, 0, 0], [8.7e-05, 0.5, 0.5, 0, 0, 0], [3.4e-06, 0.5, 0, 1, 0, 0], [8.1e-09, 0.5, 1, 1, 0, 0], [1.5e-08, 1, 0, 1, 0, 1], [3.2e-10, 1, 1, 1, 0, 0]]
- model: boosting
  options: {trees: 300, learning_rate: 0.05, column_share: 0.25, early_stopping: false, depth: 6}
  role: required
  seconds: [[0.00073, 0, 0, 1, 0, 0], [1.9e-05, 0, 1, 1, 0, 0], [0.014, 0, 0, 0, 1, 1], [0.01, 0.5, 0, 0, 0, 0], [0.00031, 0.5, 0.5, 0, 0, 1], [2.2e-05, 0.5, 0, 1, 0, 1], [1.0e-05, 1, 0.5, 0, 0, 1], [3.8e-06, 1, 0, 0, 0.5, 0], [7.5e-07, 1, 0, 0, 1, 0]]
- model: logistic
  options: auto
  role: required
  share: 0.6
  seconds: [[0.12, 0, 0, 0, 0, 0], [0.00025, 0, 0, 1, 0, 1], [7.4e-09, 0.5, 1, 1, 0, 1], [4.0e-07, 1, 0, 1, 0, 1]]
- model: forest
  options: {trees: 40}
  seconds: [[0.1, 0, 0, 0, 0, 0], [0.0025, 0, 0, 0, 0, 1], [5.0e-05, 1, 0, 0, 0, 0], [2.0e-06, 1, 0.5, 0, 0, 0], [1.7e-06, 1, 0, 1, 0, 0], [4.4e-10, 1, 1, 1, 0, 1], [2.7e-06, 1, 0, 0, 1, 0]]
- model: mlp
  options: {members: 1, width: 256, dropout: 0.2, bins: 0}
  seconds: [[0.0011, 0, 0, 0, 1, 0], [0.022, 0.5, 0, 0, 0, 0], [0.0006, 1, 0, 0, 0, 0], [5.4e-05, 1, 0.5, 0, 0, 0]]
- model: boosting
  options: {trees: 300, learning_rate: 0.05, column_share: 0.25, early_stopping: false, depth: 5, crossed: 8}
  seconds: [[0.034, 0, 0.5, 0, 0, 0], [0.023, 0, 0.5, 0, 0, 1], [0.0045, 0, 0, 1, 0, 0], [0.062, 0, 0, 0, 0.5, 0], [0.14, 0, 0, 0, 0.5, 1], [0.00042, 0.5, 0.5, 0, 0, 1], [0.0018, 0.5, 0, 0, 0.5, 0], [0.00013, 1, 0, 0, 0, 1], [2.6e-05, 1, 0, 0, 0.5, 0]]
- model: additive
  options: {l2: 6.0}
  seconds: [[0.0036, 0, 0.5, 0, 0, 0], [0.0086, 0, 0, 0, 0.5, 0], [1.4e-06, 1, 0.5, 0, 0, 1], [2.0e-07, 1, 0, 1, 0, 1], [8.4e-06, 1, 0, 0, 1, 0]]
- model: mlp
  options: {members: 1, early_stopping: false, dropout: 0.15}
  seconds: [[0.00063, 0, 1, 0, 0, 1], [0.035, 0.5, 0, 0, 0, 0], [0.00047, 1, 0, 0, 0, 0], [4.2e-05, 1, 0.5, 0, 0, 0], [6.6e-06, 1, 0, 0, 0.5, 0]]
- model: forest
  options: {trees: 100, leaf_rows: 2}
  seconds: [[0.24, 0, 0, 0, 0, 0], [0.015, 0, 0, 0, 0.5, 0], [0.0021, 0.5, 0, 0, 0, 0], [0.0002, 1, 0, 0, 0, 0], [9.0e-06, 1, 0, 1, 0, 0], [5.2e-05, 1, 0, 0, 0.5, 0]]
- model: mlp
  options: {members: 1, width: 256, dropout: 0.2}
  seconds: [[0.00064, 0, 0, 0, 1, 0], [0.034, 0.5, 0, 0, 0, 0], [0.0007, 1, 0, 0, 0, 0], [3.9e-05, 1, 0.5, 0, 0, 0], [5.4e-06, 1, 0, 0, 1, 0]]
- model: boosting
  options: {trees: 2000, learning_rate: 0.12, column_share: 0.25, refit: false, depth: 7}
  since: balanced
  seconds: [[5.0e-06, 0, 1, 1, 0, 1], [0.011, 0, 0, 0, 1, 1], [6.9e-05, 0.5, 0, 1, 0, 1], [5.7e-08, 0.5, 1, 1, 0, 1], [0.00016, 0.5, 0, 0, 1, 1], [4.6e-05, 1, 0, 0, 0, 0], [6.2e-07, 1, 0, 1, 0, 1]]
- model: additive
  options: {}
  since: balanced
  seconds: [[0.0078, 0, 0.5, 0, 0, 0], [0.0019, 0, 0, 0, 0.5, 0], [4.6e-07, 1, 0, 1, 0, 1], [6.0e-06, 1, 0, 0, 1, 0], [1.6e-06, 1, 0, 0, 1, 1]]
- model: boosting
  options: {trees: 300, learning_rate: 0.05, column_share: 0.08, early_stopping: false, depth: 6, crossed: 14, bins: 64}
  since: thorough
  seconds: [[0.034, 0, 0.5, 0, 0, 0], [0.17, 0, 0, 0, 0.5, 0], [0.021, 0, 0, 0, 0.5, 1], [0.0018, 0.5, 0.5, 0, 0, 1], [0.0029, 0.5, 0, 0, 0.5, 0], [0.00016, 1, 0, 0, 0, 1], [1.7e-06, 1, 0.5, 0, 0, 1], [3.2e-05, 1, 0, 0, 0.5, 0], [3.3e-05, 1, 0, 0, 0.5, 1]]
- model: boosting
  options: {trees: 300, learning_rate: 0.04, column_share: 0.25, early_stopping: false, depth: 8}
  since: thorough
  seconds: [[5.6e-05, 0, 1, 1, 0, 0], [0.039, 0, 0, 0, 1, 0], [0.043, 0, 0, 0, 1, 1], [0.0063, 0.5, 0, 0, 0, 1], [0.00012, 1, 0, 0, 0, 0], [1.7e-05, 1, 0, 0, 0, 1], [1.3e-06, 1, 1, 0, 0, 1]]
- model: mlp
  options: {members: 1, bins: 0, sparsity: 1.0}
  since: thorough
  seconds: [[0.00045, 0, 1, 0, 0, 0], [0.015, 0.5, 0, 0, 0, 0], [0.00013, 1, 0, 0, 0, 0], [2.7e-05, 1, 0.5, 0, 0, 0]]
- model: forest
  options: {trees: 40, leaf_rows: 4, column_share: 0.25}
  since: thorough
  seconds: [[0.092, 0, 0, 0, 0, 0], [3.1e-05, 1, 0, 0, 0, 0], [2.9e-07, 1, 0, 0, 0, 1], [2.0e-06, 1, 0.5, 0, 0, 0], [5.4e-07, 1, 1, 0, 0, 0], [7.4e-07, 1, 0, 1, 0, 0], [1.7e-06, 1, 0, 0, 1, 0]]
- model: naive_bayes
  options: auto
  since: balanced
  role: shown
  share: 0.06
  seconds: [[0.026, 0, 0, 0, 0, 0], [8.8e-08, 1, 0, 1, 0, 0]]
- model: least_squares
  options: auto
  since: balanced
  role: shown
  share: 0.06
  fewest_classes: 3
  seconds: [[0.034, 0, 0, 0, 0, 0], [0.0004, 0.5, 0, 0, 0, 0], [1.3e-05, 0.5, 0, 1, 0, 0]]
- model: fisher
  options: auto
  since: balanced
  role: shown
  share: 0.06
  fewest_classes: 3
  seconds: [[0.01, 0, 0, 0, 0, 0], [0.00015, 0.5, 0, 0, 0, 0], [2.3e-06, 0.5, 0.5, 0, 0, 1], [7.0e-06, 0.5, 0, 1, 0, 0], [8.7e-09, 1, 0, 1, 0, 1]]
- model: qda
  options: auto
  since: balanced
  role: shown
  share: 0.06
  seconds: [[0.089, 0, 0, 0, 0, 0], [9.0e-09, 1, 1, 1, 0, 0], [7.2e-06, 0, 2, 0, 0, 1]]
- model: knn
  options: auto
  since: balanced
  role: shown
  share: 0.06
  seconds: [[9.2e-06, 0, 1, 0, 0, 0], [0.0031, 0.5, 0, 0, 0, 0], [0.0001, 0.5, 0.5, 0, 0, 0], [2.1e-05, 1, 0, 0, 0, 0]]
- model: kernel
  options: {centers: 700, rounds: 2}
  since: balanced
  role: shown
  share: 0.12
  seconds: [[0.00025, 0, 1, 0, 0, 0], [0.0004, 0, 0, 0, 1, 1], [0.00028, 1, 0, 0, 0, 0], [6.1e-07, 1, 0, 0, 1, 1]]
- model: kernel
  options: {bins: 0, rounds: 3}
  since: thorough
  role: shown
  share: 0.12
  seconds: [[0.00069, 0, 1, 0, 0, 0], [0.00067, 1, 0, 0, 0, 0], [2.1e-05, 1, 0.5, 0, 0, 0]]
- model: kmeans
  options: auto
  since: thorough
  role: shown
  share: 0.12
  seconds: [[0.016, 0.5, 0, 0, 0, 0], [0.00038, 0.5, 0.5, 0, 0, 0], [2.4e-06, 1, 0.5, 0, 0, 1], [1.3e-06, 1, 0, 1, 0, 0], [5.8e-07, 1, 0, 1, 0, 1]]
- model: perceptron
  options: auto
  since: thorough
  role: shown
  share: 0.12
  seconds: [[0.028, 0, 0, 0, 0, 1], [0.0015, 0, 0.5, 0, 0, 1], [2.3e-06, 0.5, 0, 1, 0, 1], [0.0001, 1, 0, 0, 0, 0], [1.4e-09, 1, 1, 1, 0, 1]]
- model: gmm
  options: auto
  since: thorough
  role: shown
  share: 0.12
  seconds: [[0.029, 0.5, 0, 0, 0, 0], [0.00043, 0.5, 0.5, 0, 0, 0], [5.0e-06, 1, 0.5, 0, 0, 1], [1.4e-05, 1, 1, 0, 0, 0], [1.4e-05, 0, 2, 0, 0, 1]]
- model: soft_knn
  options: auto
  since: thorough
  role: shown
  share: 0.12
  seconds: [[0.0015, 0, 1, 0, 0, 0], [0.0023, 1, 0, 0, 0, 0], [0.00012, 1, 0.5, 0, 0, 0]]
