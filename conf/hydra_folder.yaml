# A run, or a sweep with a numbered folder for each job, lands in output_dir.
defaults:
  - hydra_quiet
  - _self_

hydra:
  run:
    dir: ${output_dir}
  sweep:
    dir: ${output_dir}
