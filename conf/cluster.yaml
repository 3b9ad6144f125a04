defaults:
  - _self_
  - hydra_folder
  - data: digits
  - features: auto

method: kmeans  # or mixture
k: auto
covariance: full  # of a mixture: full, tied, diag, spherical
restarts: 5
device: auto
seed: 0
output_dir: null  # a new folder in outputs/
report: true
